import pytest

from podspread.webhook.cluster.errors import ApiError
from podspread.webhook.cluster.pods.eviction import Answer, answer_to


@pytest.mark.parametrize(
    ("status", "said", "answer"),
    [
        (429, {"causes": ("DisruptionBudget",)}, Answer.BUDGET),
        (429, {"message": "Too many requests, please try again later."}, Answer.THROTTLED),
        (500, {"message": "This pod has more than one PodDisruptionBudget, which ..."}, Answer.BUDGET),
        (
            403,
            {"message": 'poddisruptionbudget.policy "web" is forbidden: pdb disruptions ...'},
            Answer.BUDGET,
        ),
        (403, {"message": 'User "x" cannot create resource "pods/eviction"'}, Answer.REFUSED),
        (400, {"message": 'admission webhook "x" denied the request'}, Answer.REFUSED),
        (404, {}, Answer.CHANGED),
        (409, {}, Answer.CHANGED),
        (500, {"message": "etcdserver: request timed out"}, None),
        (504, {}, None),
    ],
)
def test_only_an_error_of_the_server_leaves_it_open_whether_the_pod_was_evicted(status, said, answer):
    assert answer_to(ApiError("POST", status=status, **said)) is answer
