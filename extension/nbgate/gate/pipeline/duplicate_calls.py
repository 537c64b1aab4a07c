"""A `call_id` that comes again within a run gets the recorded result, and nothing runs."""

from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.result import Result
from nbgate.gate.call.call_state import digest
from nbgate.gate.call.job import Job, Jobs
from nbgate.journal.calls import CallStore

_REUSED = (
    "This call id was used before with other arguments, so nothing ran. Use a new id for a new "
    "call. The earlier call's result was:\n"
)


def recorded_result(jobs: Jobs, calls: CallStore, job: Job) -> Result | None:
    request = job.request
    if request.call_id is None:
        return None
    while (first := jobs.find(job.call_id, request.run_id)) and first is not job:
        if job.cancellation.reason:
            raise GateError(ErrorCode.CANCELLED, job.cancellation.reason)
        first.done.wait(0.1)
    record = calls.find(job.call_id, request.run_id)
    if record is None:
        return None
    if record.result is None:
        message = f"The call {job.call_id} was made before, and its result is not known."
        raise GateError(ErrorCode.CONFLICT, f"{message} Nothing ran.")
    preface = "" if record.request_digest == digest(request) else _REUSED
    return record.result.model_copy(update={"replayed": True, "text": preface + record.result.text})
