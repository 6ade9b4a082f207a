from temporalio.exceptions import ApplicationError, TimeoutError, TimeoutType

from workflows.options import cause_of


def test_a_worker_that_kept_dying_is_reported_in_pawls_words():
    failure = ApplicationError("Activity task failed")
    failure.__cause__ = TimeoutError(
        "activity Heartbeat timeout", type=TimeoutType.HEARTBEAT, last_heartbeat_details=[]
    )
    assert "worker died or fell silent" in cause_of(failure)
