"""Answers an AdmissionReview. The pod is allowed even if an error occurs."""

import time
import traceback

from podspread.policies.config.schema import Config
from podspread.policies.errors import InputError
from podspread.policies.mutation.admit import Candidate, admit, read_candidate
from podspread.webhook.admission.cache import AdmissionCache
from podspread.webhook.admission.metrics import Metrics, Result
from podspread.webhook.admission.review import Request, Review
from podspread.webhook.admission.work_limit import TooCostlyError, TurnTakenError, trimmed, turn_for
from podspread.webhook.logs import log

_LONGEST_TEXT = 300  # Names are validated only after admission, so they may be of any length.


class AdmissionHandler:
    def __init__(self, config: Config, cache: AdmissionCache, metrics: Metrics) -> None:
        self._config, self._cache, self._metrics = config, cache, metrics

    def answer(self, review: Review, *, namespace_policy: str | None) -> bytes:
        request = review.request
        if not request.creates_pod:
            self._metrics.count(Result.IGNORED)
            return review.allow()
        try:
            candidate = read_candidate(trimmed(request.object), request.namespace or "")
            return self._mutate(review, candidate, namespace_policy)
        except TurnTakenError:
            raise
        except TooCostlyError as error:
            return self.skip(review, Result.TOO_COSTLY, str(error))
        except InputError as error:
            self._record_failure(request, Result.UNREADABLE, "warning", str(error)[:_LONGEST_TEXT])
        except Exception:  # A bug in podspread must not block the pod.
            self._record_failure(
                request, Result.ERROR, "error", traceback.format_exc()[-10 * _LONGEST_TEXT :]
            )
        return review.allow()

    def skip(self, review: Review, result: Result, cause: str) -> bytes:
        """Allow the pod unchanged, and tell its author why."""
        self._record_failure(review.request, result, "warning", cause)
        return review.allow(warnings=[f"podspread: the pod is left as it is, because {cause}"])

    def _mutate(self, review: Review, candidate: Candidate, namespace_policy: str | None) -> bytes:
        pod, dry_run = candidate.pod, bool(review.request.dry_run)
        facts = self._cache.facts()
        with turn_for(pod, facts.nodes):
            move = self._cache.steering.claim(pod, now=time.time(), dry_run=dry_run)
            mutation = admit(
                candidate,
                self._config,
                namespace_policy=namespace_policy,
                facts=facts,
                steering=move.steering if move else None,
            )
        warnings = [warning[:_LONGEST_TEXT] for warning in mutation.warnings]
        answer = review.allow(patch=mutation.patch, warnings=warnings)
        result = Result.MUTATED if mutation.patch else Result.UNCHANGED
        self._metrics.count(result, mutation.policy)
        for topology_key in mutation.skipped:
            self._metrics.count_skipped(mutation.policy, topology_key)
        details = {"move": move and move.id, "warnings": warnings, "dryRun": dry_run}
        log(
            "pod admitted",
            level="warning" if warnings else "info",
            result=result,
            policy=mutation.policy,
            namespace=pod.namespace[:_LONGEST_TEXT],
            pod=pod.name[:_LONGEST_TEXT],
            owner=pod.controller.name[:_LONGEST_TEXT] if pod.controller else "",
            **{name: detail for name, detail in details.items() if detail},
        )
        return answer

    def _record_failure(self, request: Request, result: Result, level: str, error: str) -> None:
        self._metrics.count(result)
        namespace = (request.namespace or "")[:_LONGEST_TEXT]
        log("pod admitted", level=level, result=result, namespace=namespace, uid=request.uid, error=error)
