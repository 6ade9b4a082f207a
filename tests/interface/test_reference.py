from tests.interface import reference


def test_the_reference_lists_todays_commands_and_settings():
    reference.check_page()
