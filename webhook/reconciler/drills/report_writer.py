"""Brings each namespace's report into line with the last drills, on a thread of its own.

A round lists the reports' versions, and then visits the namespaces in which something has changed, one at a
time. The reports themselves are the only state, so a new leader reads each once and writes none.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from podspread.policies.backoff import Backoff
from podspread.policies.findings import Findings
from podspread.policies.findings.reports import report_content
from podspread.policies.findings.steady import SteadyResults
from podspread.policies.findings.team_results import Result, by_namespace, results_of
from podspread.policies.kinds import Kind
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.release.report_store import ReportStore
from podspread.webhook.logs import log
from podspread.webhook.reconciler.environment import Environment

_PAUSE = 0.1  # After a visit, which is usually two requests.
_PAUSE_AFTER_FAILURE = 1.0
_LONGEST_SLEEP = 5.0  # Nobody wakes the thread when the Lease changes hands.
_RETRY = Backoff(first=10, longest=300)  # PodspreadReconcilerFailing needs an error in every ten minutes.


class _Visit(NamedTuple):
    namespace: str
    obsolete: list[Kind]  # Our reports of these kinds are deleted.
    kind: Kind
    results: list[Result]  # Empty if nothing is to be written.


class _Verified(NamedTuple):
    """This version of a report has these results."""

    kind: Kind
    version: str
    results: list[Result]


class ReportWriter:
    """While reports are off, each new leader removes those that an earlier configuration left."""

    def __init__(self, env: Environment, *, count_error: Callable[[], None]) -> None:
        """Errors are counted because a team takes a missing or outdated report for the truth."""
        self._count_error = count_error
        self._env, self._store = env, ReportStore(env.api, env.installation)
        self._is_on = env.config.reconciler.writes_reports
        self._published: deque[Findings] = deque(maxlen=1)  # All else belongs to the writer's thread.
        self._not_before = -math.inf
        self._forget()
        self._wake = env.runtime.repeat("reports", self._work)

    def publish(self, findings: Findings) -> None:
        """Only for the findings of a whole drill, since a namespace that has none loses its report."""
        if self._is_on:
            self._published.append(findings)
            self._wake()

    def _forget(self) -> None:
        self._published.clear()
        self._steady = SteadyResults(self._env.config.reconciler.drill.interval)
        self._wanted: dict[str, list[Result]] | None = None if self._is_on else {}  # None until it is known.
        self._verified: dict[str, _Verified] = {}  # By namespace.
        self._visits: deque[_Visit] = deque()
        self._refused: set[str] = set()  # The namespaces whose last visit failed.
        self._round_due = math.inf if self._is_on else -math.inf
        self._failed_rounds = 0  # In a row.
        self._round_failed = self._round_logged = False

    def _work(self) -> float:
        clock = self._env.runtime.monotonic
        if self._env.dry_run or not self._env.leading():
            self._forget()
            return _LONGEST_SLEEP
        if clock() >= self._due:
            pause = self._step()
            self._not_before = clock() + pause
        return min(max(self._due - clock(), 0), _LONGEST_SLEEP)

    @property
    def _due(self) -> float:
        return self._not_before if self._published or self._visits else max(self._not_before, self._round_due)

    def _step(self) -> float:
        """Makes a visit or begins a round. Returns how long to pause."""
        visit = self._visits.popleft() if self._visits and not self._published else None
        try:
            if visit:
                self._visit(visit)
                self._refused.discard(visit.namespace)
            else:
                self._begin_round()
        except Exception as error:  # Even a bug in one report must not end the thread.
            self._note_failure(error, visit.namespace if visit else None)
            return max(_PAUSE_AFTER_FAILURE, error.retry_after if isinstance(error, ClusterError) else 0)
        return _PAUSE

    def _note_failure(self, error: Exception, namespace: str | None) -> None:
        """Has the round repeated. Only a round's first new failure is logged, as thousands may be alike."""
        self._count_error()
        is_new = namespace not in self._refused if namespace else not self._failed_rounds
        if is_new and not self._round_logged:
            self._round_logged = True
            log("report not updated", level="warning", namespace=namespace, error=str(error) or repr(error))
        if namespace:
            self._refused.add(namespace)
        self._failed_rounds += not self._round_failed
        self._round_failed = True
        self._round_due = self._env.runtime.monotonic() + _RETRY.after(self._failed_rounds)

    def _begin_round(self) -> None:
        places = {each.namespace: place for place, each in enumerate(self._visits)}
        self._visits.clear()
        if not self._round_failed:
            self._failed_rounds = 0
        self._round_due, self._round_failed, self._round_logged = math.inf, False, False
        if self._published:
            self._wanted = by_namespace(self._steady.after_a_drill(results_of(self._published.pop())))
        if self._wanted is None:
            return
        visits = list(self._plan(self._wanted, self._stored()))
        self._refused &= {each.namespace for each in visits}
        # However often drills come, every namespace gets its turn, and none waits behind one that refuses.
        visits.sort(key=lambda it: (it.namespace in self._refused, places.get(it.namespace, math.inf)))
        self._visits.extend(visits)

    def _stored(self) -> dict[Kind, dict[str, str]]:
        """For each served kind, the best first: the versions of our reports, by namespace."""
        try:
            return {kind: self._store.versions(kind) for kind in self._store.served()}
        except ApiError as error:
            if error.status == 403 and not self._is_on:  # Whoever turns reports off need grant no right.
                return {}
            raise

    def _plan(self, wanted: dict[str, list[Result]], stored: dict[Kind, dict[str, str]]) -> Iterator[_Visit]:
        wanted = wanted if stored else {}
        self._verified = {name: it for name, it in self._verified.items() if name in wanted}
        for namespace in sorted(set(wanted).union(*stored.values())):
            best, results = next(iter(stored)), wanted.get(namespace, [])
            obsolete = [it for it in stored if namespace in stored[it] and (it != best or not results)]
            if self._verified.get(namespace) == (best, stored[best].get(namespace), results):
                results = []
            if results or obsolete:
                yield _Visit(namespace, obsolete, best, results)

    def _visit(self, visit: _Visit) -> None:
        # Deleting comes first, as Policy Reporter takes both kinds of one name for the same report.
        for kind in visit.obsolete:
            self._store.delete(kind, visit.namespace)
        try:
            if visit.results:
                self._write(visit.kind, visit.namespace, visit.results)
        except ApiError as error:
            if error.status != 404 and "NamespaceTerminating" not in error.causes:
                raise
            if visit.kind not in self._store.served():  # It is the CRD that has gone, not the namespace.
                self._visits.clear()
                self._round_due = -math.inf

    def _write(self, kind: Kind, namespace: str, results: list[Result]) -> None:
        stored, now = self._store.read(kind, namespace), self._env.runtime.now()
        content = report_content(results, stored=stored.content if stored else {}, now=now)
        if stored and stored.content == content:
            self._verified[namespace] = _Verified(kind, stored.version, results)
        elif self._env.leading():
            version = self._store.write(kind, namespace, content, over=stored)
            self._verified[namespace] = _Verified(kind, version, results)
