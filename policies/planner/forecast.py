"""`plan`: rounds of `decide`, with each round's moves simulated to their end, until none is left."""

from collections.abc import Callable, Hashable, Iterator

from msgspec.structs import replace

from podspread.policies import kinds, names
from podspread.policies.config.schema import Config, Mode
from podspread.policies.errors import InputError
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.outage import latest_outage
from podspread.policies.model import Namespace, NodeSet, OwnerRef
from podspread.policies.moves.ledger import Ledger
from podspread.policies.planner.balance.holds import is_wanted
from podspread.policies.planner.balance.planning import BalancePlanner
from podspread.policies.planner.decide import Decision, decide, needs_a_move, needs_another_move
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.methods.next_step import METHODS
from podspread.policies.planner.reservations import Reservations, reserved
from podspread.policies.planner.results.report import Forecast, Plan, PlannedMove
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.reasons import Reason
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import groups_of, label_mistakes
from podspread.policies.skew.layout import Layout, layout_of
from podspread.policies.skew.zones.tally import ZoneTally
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.split import minimum_mistakes

Progress = Callable[[int, int], None]  # Skewed groups done, and in all.


def make_plan(
    snapshot: Snapshot,
    config: Config,
    *,
    now: float,
    namespace: str | None = None,
    shown: Callable[[OwnerRef], bool] = lambda owner: True,
    trial_policy: str | None = None,
    ledger: Ledger | None = None,
    home: str | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Workloads that `namespace` or `shown` leave out of the result still compete for room."""
    if trial_policy is not None and (problem := label_problem(trial_policy, config)):
        raise InputError(f"the policy to try, {trial_policy}, {problem}")
    context = Context(
        snapshot=snapshot,
        config=config,
        now=now,
        ledger=ledger or Ledger(),
        outage=latest_outage(snapshot.nodes, config.reconciler.outage_hold),
        home=home,
        trial_policy=trial_policy,
    )
    context = replace(context, zones=ZoneTally(context))
    groups = groups_of(snapshot.pods.controllers(), context)
    forecasts, skewed = [], []
    node_sets: dict[NodeSet, NodeSet] = {}  # Most groups have equal sets, and can share one.
    for group in groups:
        layout = layout_of(group, snapshot)
        layout = Layout(layout.spreads, node_sets.setdefault(layout.nodes, layout.nodes), layout.own_rules)
        if needs_a_move(group, layout, context):
            skewed.append(Decision(group, layout))
        else:
            forecasts.append(Forecast(group, layout, planned=layout))
    balance = BalancePlanner([*forecasts, *skewed], context)
    if skewed or is_wanted(context):
        with reserved(context) as reservations:
            simulated = _simulated(
                skewed, balance, context, reservations, progress or (lambda done, total: None)
            )
        forecasts = [
            *(each for each in forecasts if each.group.identity not in simulated),
            *simulated.values(),
        ]
    forecasts = [each for each in forecasts if any(map(shown, each.group.owners))]
    return Plan(forecasts, _warnings(forecasts, context, namespace), namespace, context, balance.report())


def _simulated(
    skewed: list[Decision],
    balance: BalancePlanner,
    context: Context,
    reservations: Reservations,
    progress: Progress,
) -> dict[Hashable, Forecast]:
    """The paused groups are simulated once more, as if resumed, in the room that the others leave."""
    simulation = _Simulation(skewed, context, reservations, progress)
    forecasts = simulation.run(balance)
    paused = [
        simulation.moved.get(each.group.identity, each)  # It may have been evacuated all the same.
        for each in skewed
        if any(block.reason is Reason.PAUSED for block in forecasts[each.group.identity].blocks)
    ]
    resumed = _Simulation(paused, replace(context, as_if_resumed=True), reservations, progress).run()
    for identity, rest in resumed.items():
        first = forecasts[identity]
        whole = replace(first, planned=rest.planned, moves=first.moves + rest.moves, blocks=rest.blocks)
        forecasts[identity] = replace(first, if_resumed=whole)
    return forecasts


class _Simulation:
    def __init__(
        self, skewed: list[Decision], context: Context, reservations: Reservations, progress: Progress
    ) -> None:
        self._context, self._reservations, self._progress = context, reservations, progress
        self._skewed, self._done = skewed, 0
        self.moved: dict[Hashable, Decision] = {}  # Each group as its latest move left it.
        self._forecasts: dict[Hashable, Forecast] = {
            each.group.identity: Forecast(each.group, each.layout, planned=each.layout) for each in skewed
        }

    def run(self, balance: BalancePlanner | None = None) -> dict[Hashable, Forecast]:
        """A move that is only reported takes no room from one that will be made, and frees none for it."""
        for enforced in (True, False):
            active = [each for each in self._skewed if (each.group.policy.mode is Mode.ENFORCE) == enforced]
            self._done += len(active)
            stuck = self._rounds(active)
            while balance and self._balanced(balance, enforced=enforced):  # That may have freed room, too.
                stuck = self._rounds(
                    [replace(self.moved.get(it.group.identity, it), blocks=()) for it in stuck]
                )
            for each in stuck:
                before = self._forecasts[each.group.identity]
                self._forecasts[each.group.identity] = replace(before, blocks=before.blocks + each.blocks)
        return self._forecasts

    def _balanced(self, balance: BalancePlanner, *, enforced: bool) -> bool:
        """Whether a pass for the zones' balance has moved any pod."""
        any_moved = False
        for each, move in balance.moves(self.moved, self._reservations, enforced=enforced):
            self._forecasts.setdefault(
                each.group.identity, Forecast(each.group, each.layout, planned=each.layout)
            )
            self._complete(each, move)
            any_moved = True
        return any_moved

    def _rounds(self, active: list[Decision]) -> list[Decision]:
        """Returns the stuck groups. A move may free the room that one needs, so each is tried again."""
        stuck: list[Decision] = []
        retry: list[Decision] = []
        snapshot = self._context.snapshot
        active = [replace(it, occupancy=Occupancy(it.group, it.layout, snapshot)) for it in active]
        while active:
            decisions = decide(active, self._context, self._reservations)
            stuck += [each for each in decisions if not each.move]
            moved = [self._complete(each, each.move) for each in decisions if each.move]
            if moved:
                retry, stuck = retry + stuck, []
            if not (
                active := [
                    it
                    for it in moved
                    if it.occupancy and needs_another_move(it.occupancy, self._reservations)
                ]
            ):
                active, retry = [replace(each, blocks=()) for each in retry], []
            self._progress(self._done - len(active), len(self._skewed))
        return stuck

    def _complete(self, decision: Decision, move: Move) -> Decision:
        """Simulates the move, and returns the group as the next round will find it."""
        placed = self._reservations.complete(move.pod, move.replacement)
        assert move.pod.controller
        assert decision.occupancy
        decision.occupancy.move(move.pod, placed, move.source, move.target)
        group, layout = decision.occupancy.group, decision.occupancy.layout
        owner = top_owner(move.pod.controller, self._context.snapshot)
        room = move.request.place if move.request else None
        planned = PlannedMove(
            owner, move.pod, placed, move.source, move.target, room, move.method.name, move.purpose.name
        )
        before = self._forecasts[group.identity]
        self._forecasts[group.identity] = replace(
            before, planned=layout, moves=(*before.moves, planned), blocks=before.blocks + decision.blocks
        )
        self.moved[group.identity] = Decision(group, layout, simulated=True, occupancy=decision.occupancy)
        return self.moved[group.identity]


def label_problem(name: str, config: Config) -> str | None:
    """Why a namespace's label with this value would choose nothing."""
    if name not in config.policies:
        return f"is not among the policies ({', '.join(config.policies) or 'there are none'})"
    return "has a match, so no label can choose it" if config.policies[name].match else None


def namespace_mistake(namespace: Namespace, config: Config) -> str | None:
    name = namespace.labels.get(names.POLICY, names.NO_POLICY)
    if name == names.NO_POLICY or not (problem := label_problem(name, config)):
        return None
    return f"namespace {namespace.name}: {names.POLICY}={name} {problem}, so its pods are left alone"


def _warnings(forecasts: list[Forecast], context: Context, only: str | None) -> Iterator[str]:
    for method in METHODS:
        moved = {move.owner for each in forecasts for move in each.moves if move.method == method.name}
        yield from method.assumptions(moved, context.snapshot)
    for each in context.snapshot.stored(kinds.NAMESPACE):
        if isinstance(each, Namespace) and only in (None, each.name):
            yield from filter(None, [namespace_mistake(each, context.config)])
    controllers = [each for each in context.snapshot.pods.controllers() if only in (None, each.namespace)]
    for top in sorted({top_owner(each, context.snapshot) for each in controllers}):
        yield from minimum_mistakes(top, context)
    yield from sorted({mistake for each in controllers for mistake in label_mistakes(each, context)})
