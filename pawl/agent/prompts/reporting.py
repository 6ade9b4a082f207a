"""The questions about a scheduled run's reply: whether it tells anything, and whether its task may stay silent."""

from pawl.agent.prompts.question import Question


def found(task: str, reply: str) -> str:
    return f'The user asked: "{task}"\nThe check found: "{reply}"\nIn short:'


def scheduled(task: str) -> str:
    return f"<task>{task}</task>"


# Asked for a label such as "quiet" or "news", or to reason first, a small model takes "not yet" for news.
SUBSTANCE = Question(
    system="Sum up in English, in a few words, what a check found. Begin with 'Nothing' if it found nothing that the "
    "user is waiting for and nothing wrong. Otherwise begin with 'Alert'.",
    examples=[
        (found(task, reply), gist)
        for task, reply, gist in (
            (
                "Check for new orders.",
                "I looked, and there are no new orders. I'll look again in an hour.",
                "Nothing new.",
            ),
            ("Watch the shop's site.", "No response from the site.", "Alert: the site is down."),
            ("Tell me if the pump stops.", "The pump is running as usual.", "Nothing wrong."),
            (
                "Check for new orders.",
                "No new orders, but order 12 was cancelled.",
                "Alert: an order was cancelled.",
            ),
            ("Controlla i log.", "Tutto a posto, niente da segnalare.", "Nothing wrong."),
            ("Warn me if the rent has not come in.", "Nothing has come in.", "Alert: the rent is missing."),
            ("Tell me if the fare drops below 200.", "Still 260.", "Nothing yet."),
            ("Tell me when the road reopens.", "It's clear now.", "Alert: the road is open."),
            ("Kijk of er post is.", "Ik kon niet inloggen.", "Alert: the check failed."),
            (
                "Let me know when the results are out.",
                "The page still says 'pending'. I'll keep watching.",
                "Nothing yet.",
            ),
            (
                "Tell me if the fare drops.",
                "The model gave an empty answer. Please try again.",
                "Nothing new.",
            ),
            ("Send me the pollen count daily.", "Low, as it was yesterday.", "Alert: the count is low."),
            ("Remind me about the bins.", "Bins!", "Alert: time for the bins."),
            ("Warn me if the freezer gets warm.", "It is at -19 °C, well within range.", "Nothing wrong."),
        )
    ],
)
EXPECTATION = Question(
    system="""You are shown a task that a user has scheduled, in any language. Do not carry it out. Say in one word \
what kind it is.
reminder: the user is just to be reminded of something, or told to do it. Nothing has to be looked up first.
always: something is looked up, and the task says that the user wants to hear even if nothing is found.
check: any other task, such as one that looks for something, or has a condition.""",
    examples=[
        (scheduled(task), answer)
        for task, answer in (
            ("Remind me about the bins.", "reminder"),
            ("Check for new orders.", "check"),
            ("See whether the payment has come, and tell me either way.", "always"),
            ("Remind me to bring the plants in if frost is forecast.", "check"),
            ("Dentista alle tre", "reminder"),
            ("What is on my calendar today?", "check"),
            ("Bekijk de logs en laat het ook weten als alles goed is.", "always"),
            ("Tell the user to leave for the station.", "reminder"),
            ("Sprawdź, czy są nowe faktury.", "check"),
        )
    ],
)
