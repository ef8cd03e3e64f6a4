"""The `status_url` of a reply. It hides the job's id, by which a bounce could be forged."""

from dataclasses import replace

from app.base.settings import Settings
from app.base.url_tokens import seal, unseal
from app.outbox.job_json import JobView


def with_status_url(settings: Settings, job: JobView) -> JobView:
    token = seal(settings.secret_keys[0], "status", job.id.encode())
    others = job.other_jobs and tuple(with_status_url(settings, other) for other in job.other_jobs)
    return replace(job, status_url=f"{settings.base_url}/status/{token}", other_jobs=others)


def job_id_in(settings: Settings, token: str) -> str:
    """Empty for a token that is not ours."""
    return (unseal(settings.secret_keys, "status", token) or b"").decode()
