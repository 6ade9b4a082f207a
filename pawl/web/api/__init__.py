"""The HTTP API, version 1, in one module for each subject.

After any edit, write docs/openapi.json again as docs/developing.md says.
"""

from pawl.web.api import (
    changes,
    memory,
    overview,
    rules,
    schedules,
    suites,
    turns,
    weaknesses,
    written_cases,
)

ROUTERS = (
    overview.router,
    changes.router,
    turns.router,
    suites.router,
    weaknesses.router,
    written_cases.router,
    schedules.router,
    rules.router,
    memory.router,
)
