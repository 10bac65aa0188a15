"""The PodDisruptionBudgets that select a pod."""

from podspread.policies import kinds
from podspread.policies.model import Budget, Pod
from podspread.policies.model.selector_index import SelectorIndex
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.scheduler.view import ClusterView, Index


def budgets_of(pod: Pod, snapshot: Snapshot) -> list[Budget]:
    return snapshot.index(_Budgets).within(pod.namespace).matching(pod.labels)


class _Budgets(Index):
    kinds = (kinds.DISRUPTION_BUDGET,)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._by_namespace: dict[str, SelectorIndex[Budget]] = {}

    def within(self, namespace: str) -> SelectorIndex[Budget]:
        if (found := self._by_namespace.get(namespace)) is None:
            found = self._by_namespace[namespace] = SelectorIndex()
            for budget in self.snapshot.budgets(namespace):
                if budget.selector is not None:
                    found.add(budget, budget.selector)
        return found
