"""Who needs a Service that is down."""

import pytest

from podspread import policies
from tests.policies.drills.drilling import drill, failure, running, service, three_zones

NEEDS = "podspread.dev/needs"


def with_cache(placed=None, **options):
    scene = three_zones()
    scene.deployment("cache", placed or {"c1": 1}, **options)
    service(scene, "cache", port=6379, app="cache")
    return scene


def caller(scene, name, namespace="shop", *, needs=None, node="a1", **program):
    annotations = {} if needs is None else {NEEDS: needs}
    scene.deployment(name, {node: 1}, namespace, annotations=annotations, containers=running(**program))
    service(scene, name, namespace, app=name)
    return scene


def affected(scene):
    return [(each["name"], each["needs"], each["declared"]) for each in failure(scene)["affected"]]


@pytest.mark.parametrize(
    "program",
    [
        {"X": "cache:6379"},
        {"X": "redis://user:p4ss@cache/0"},
        {"X": "jdbc:redis://cache.shop:6379?ssl=true"},
        {"X": "dns:///cache.shop.svc.cluster.local.:6379"},
        {"X": "cache.shop.svc"},
        {"X": "other:1,cache-0.cache:6379"},
        {"X": '{"url": "http://cache"}'},
        {"REDIS_HOST": "cache"},
        {"NAME": "cache", "X": "$(NAME):6379"},
        {"args": ["--redis=cache:6379"]},
        {"args": ["--db-host", "cache"]},
        {"args": ["-c", "exec app --redis cache:6379 --verbose"]},
    ],
    ids=str,
)
def test_an_address_is_a_guess_at_a_need(program):
    assert affected(caller(with_cache(), "cart", **program)) == [("cart", "shop/cache", False)]


@pytest.mark.parametrize(
    "program",
    [
        {"MODE": "cache"},
        {"X": "cache.shop"},
        {"X": "/var/cache:6379"},
        {"X": "my-cache:6379"},
        {"X": "cache.example.com:6379"},
        {"X": "cache.other:6379"},
        {"X": "https://example.com/cache"},
        {"X": "postgres://cache:6379@db/cache"},
        {"X": "s3://cache/key"},
        {"IMAGE": "cache:7"},
        {"X": "note: the cache is warm"},
        {"NO_PROXY": "cache.shop.svc"},
        {"PORT": 6379, "X": None},
        {"args": ["cache", "--host", "--mode", "cache"]},
    ],
    ids=str,
)
def test_a_word_is_no_address(program):
    assert affected(caller(with_cache(), "cart", **program)) == []


def test_a_name_without_a_namespace_is_looked_up_in_the_callers_own():
    assert affected(caller(with_cache(), "cart", "blog", X="cache:6379")) == []


def test_a_chain_is_followed_across_namespaces_and_round_a_circle_with_what_is_declared_first():
    scene = caller(with_cache(), "cart", X="cache:6379", Y="http://front.web")
    caller(scene, "front", "web", needs="shop/cart", X="http://cart.shop")
    caller(scene, "bystander")

    assert affected(scene) == [("front", "shop/cart", True), ("cart", "shop/cache", False)]


def test_a_service_that_keeps_a_ready_pod_is_not_down():
    assert affected(caller(with_cache({"a1": 1, "c1": 1}), "cart", needs="cache")) == []


def test_a_service_is_down_with_the_only_pod_that_it_selects_although_its_workload_is_not():
    scene = caller(with_cache({"c1": 1, "a1": 1}), "cart", needs="primary")
    scene.pods("cache")[0]["metadata"]["labels"]["role"] = "primary"
    service(scene, "primary", role="primary")

    assert affected(scene) == [("cart", "shop/primary", True)]


def test_a_service_without_its_quorum_is_down():
    scene = with_cache({"a1": 1, "c1": 2}, annotations={"podspread.dev/quorum": "majority"})

    assert affected(caller(scene, "cart", needs="cache")) == [("cart", "shop/cache", True)]


def test_a_workload_that_is_down_itself_is_not_listed_again():
    assert affected(caller(with_cache(), "cart", needs="cache", node="c2")) == []


def test_none_turns_guessing_off():
    assert affected(caller(with_cache(), "cart", needs="none", X="cache:6379")) == []


def test_what_a_mesh_proxy_calls_is_no_need():
    scene = caller(with_cache(), "cart", X="cache:6379")
    scene.pods("cart")[0]["spec"]["containers"][0]["name"] = "istio-proxy"

    assert affected(scene) == []


@pytest.mark.parametrize(
    ("item", "warning"),
    [
        ("cahce", "Service shop/cahce of podspread.dev/needs does not exist"),
        ("outside", "Service shop/outside of podspread.dev/needs has no selector"),
        ("cache:6379", "'cache:6379' in podspread.dev/needs is ignored; write NAME or NAMESPACE/NAME"),
    ],
)
def test_a_declared_need_that_cannot_be_judged_gets_a_warning_and_the_others_count(item, warning):
    scene = caller(with_cache(), "cart", needs=f"{item}, cache,")
    service(scene, "outside")

    [given] = drill(scene)["warnings"]
    assert given.startswith(f"Deployment shop/cart: {warning}")
    assert affected(scene) == [("cart", "shop/cache", True)]


def test_a_service_that_is_unreadable_is_named():
    scene = with_cache()
    scene.find("Service", "cache")["spec"]["ports"] = "all"

    with pytest.raises(policies.InputError, match="Service cache is unreadable"):
        drill(scene)
