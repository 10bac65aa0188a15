"""Cluster files as people have them give the same snapshot as clean ones, or one message."""

import codecs
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from podspread.policies import InputError, Snapshot, kinds
from podspread.policies.formats.documents import read_documents
from podspread.webhook.cli.input import files, text
from tests.fuzzing import json_values, paths, replaced, result_or_refusal, seeded
from tests.sandbox import objects

CLAIMS = kinds.Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
DECOY = '},{"apiVersion":"v1","metadata":{}},{"kind":"Pod"}]} é \U0001f600 \\'


def make_objects():
    made = [objects.node(name) for name in ("a1", "b1")] + [objects.namespace("shop", policy="default")]
    made += [objects.pod(f"web-{n}", "shop", nodeName="a1", annotations={"note": DECOY}) for n in range(8)]
    database = objects.stateful_set("db", "shop")
    # These look like items of the List, to whoever guesses where an item ends.
    claims = [{"apiVersion": "v1", "kind": CLAIMS.name, "metadata": {"name": name}} for name in "abc"]
    database["spec"]["volumeClaimTemplates"] = claims
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "unread"}}
    return [*made, database, claims[0], secret, objects.budget("web", "shop")]


OBJECTS = make_objects()
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List", "metadata": {"resourceVersion": ""}}
JSON = json.dumps(LIST, indent=4, ensure_ascii=False)
YAML = yaml.dump(json.loads(JSON), allow_unicode=True)
DOCUMENTS = yaml.dump_all(OBJECTS)


def typed_lists():
    for obj in OBJECTS:
        item = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind")}
        yield {"kind": f"{obj['kind']}List", "apiVersion": obj["apiVersion"], "items": [item]}


FORMS = {
    "kubectl's JSON": JSON,
    "JSON on one line": json.dumps(LIST, separators=(",", ":")),
    "JSON with tabs": json.dumps(LIST, indent="\t"),
    "a JSON array": json.dumps(OBJECTS),
    "JSON lines": "\n".join(map(json.dumps, OBJECTS)),
    "two JSON Lists": json.dumps(LIST | {"items": OBJECTS[:5]}) + json.dumps(LIST | {"items": OBJECTS[5:]}),
    "an empty List too": JSON + '{"kind": "List", "items": []} {"kind": "List", "items": null}',
    "only items": json.dumps({"items": OBJECTS}),
    "typed JSON lists": "\n".join(map(json.dumps, typed_lists())),
    "typed YAML lists": yaml.dump_all(typed_lists()),
    "kubectl's YAML": YAML,
    "YAML with anchors": yaml.dump(LIST),
    "YAML in flow style": yaml.dump(LIST, default_flow_style=True),
    "YAML that repeats a key and its value": YAML.replace("nodeName: a1", "nodeName: a1\n    nodeName: a1"),
    "many documents": DOCUMENTS,
    "comments and empty documents": "---\n# a\n---\n"
    + DOCUMENTS.replace("---\n", "...\n---\n\n--- # b\n")
    + "---",
    "a List in a List": yaml.dump(LIST | {"items": [LIST]}),
    "everything twice": JSON + JSON,
    "nulls": YAML.replace("annotations: {}", "annotations:").replace("taints: []", "taints: ~"),
    "after helm pulled a chart": "Pulled: example.com/a:1\nDigest: sha256:0\n---\n" + DOCUMENTS,
    "whole numbers with a point": YAML.replace("replicas: 1", "replicas: 1.0"),
    "CRLF": YAML.replace("\n", "\r\n"),
    "YAML with a BOM": YAML.encode("utf-8-sig"),
    "JSON with a BOM": JSON.encode("utf-8-sig"),
    "JSON from PowerShell": JSON.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": codecs.BOM_UTF16_BE + YAML.encode("utf-16-be"),
    "UTF-16 without a BOM": YAML.encode("utf-16-le"),
    "UTF-32": JSON.encode("utf-32"),
}


@pytest.fixture(params=["small", "large"])
def read(request, tmp_path, monkeypatch):
    """With pieces this small, any file is read the way that a large one is."""
    if request.param == "large":
        monkeypatch.setattr(text, "PIECE", 700)
    return lambda content: read_file(tmp_path, content)


def read_file(folder: Path, content):
    path = folder / "cluster"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return files.read_snapshot(str(path))


def contents(snapshot):
    return {kind: snapshot.stored(kind) for kind in snapshot.kinds}


EXPECTED = contents(Snapshot.from_objects(OBJECTS))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_cluster_gives_the_same_snapshot(read, form):
    assert contents(read(FORMS[form])) == EXPECTED


@pytest.mark.parametrize("form", ["kubectl's JSON", "JSON on one line", "JSON lines", "JSON from PowerShell"])
def test_it_does_not_matter_where_the_pieces_of_large_json_end(tmp_path, monkeypatch, form):
    monkeypatch.setattr(files, "_PIECES_READ_WHOLE", 0)
    for size in range(101, 6000, 131):
        monkeypatch.setattr(text, "PIECE", size)
        assert contents(read_file(tmp_path, FORMS[form])) == EXPECTED


def test_json_cut_at_any_place_is_said_to_be_cut_short(read):
    whole = JSON.encode()
    for end in [*range(20, len(whole), 97), *range(len(whole) - 90, len(whole))]:
        with pytest.raises(InputError, match="cut short"):
            read(whole[:end])


def test_kubectls_yaml_cut_at_any_place_among_its_items_is_said_to_be_cut_short(read):
    for end in range(YAML.index("- "), YAML.rindex("List") + 4, 67):
        with pytest.raises(InputError, match="cut short"):
            read(YAML[:end])


def without(kind):
    return json.dumps(LIST | {"items": [each for each in OBJECTS if each["kind"] != kind]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("", "holds no objects", id="empty"),
        pytest.param(without("Node"), "has no nodes; make it with", id="no nodes"),
        pytest.param(
            YAML.replace("nodeName: a1", "nodeName: a1\n    nodeName: b1"),
            r"line \d+: duplicate key 'nodeName'",
            id="YAML key twice",
        ),
        pytest.param(JSON[:-1] + ', "items": []}', "duplicate key 'items'", id="items twice"),
        pytest.param(YAML + YAML, "duplicate key 'apiVersion'", id="joined without ---"),
        pytest.param(JSON + JSON.replace('"a1",', '"b1",'), "two different versions of", id="two versions"),
        pytest.param(JSON.replace('"resourceVersion": ""', '"continue": "x"'), "one page", id="one page"),
        pytest.param(
            JSON.replace('"16"', '"lots"'), "Node 'a1': 'lots' is not a quantity", id="bad quantity"
        ),
        pytest.param(YAML.replace("app: web-3", "app: 3"), "Pod 'shop/web-3'.*labels", id="number as label"),
        pytest.param(JSON.replace('"web-3"', '"web-3" "', 1), "not valid JSON", id="stray quote"),
        pytest.param(JSON + "Error from server", "not valid JSON|cut short", id="trailing words"),
        pytest.param(YAML + "\tx: y", r"line \d+: not valid YAML", id="tab"),
        pytest.param("NAME STATUS\na1 Ready", "expected Kubernetes objects", id="kubectl's table"),
        pytest.param(YAML.replace("kind: Pod\n", "kind: pod\n", 1), "did you mean Pod", id="kind misspelt"),
        pytest.param(YAML.replace("kind: List", "kind: LIST"), "did you mean List", id="List misspelt"),
        pytest.param("a:\n\tb: c", "indent with spaces", id="tab indent"),
        pytest.param("```yaml\na: b\n```", "Markdown fence", id="fence"),
        pytest.param("a:\xa0b\nc: d", "no-break space", id="no-break space"),
        pytest.param("mode: observe", "has no kind", id="values"),
        pytest.param("kind: Pod\nspec: {{ .Values.spec }}", "render it first", id="template"),
        pytest.param("kind: !Ref x", "tag '!Ref'", id="tag"),
        pytest.param("a: &a [*a]", "before its anchor ends", id="cycle"),
        pytest.param(b"\x1f\x8b\x08\x00", "not UTF-8", id="gzip"),
        pytest.param(
            '{"kind":"Status","status":"Failure","message":"no"}', "error from the API", id="status"
        ),
        pytest.param(json.dumps(LIST | {"podspread": {"version": 3}}), "dump of version 3", id="newer dump"),
    ],
)
def test_a_bad_file_is_one_message_with_its_name_and_the_cause(read, tmp_path, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(content)
    assert str(refusal.value).startswith(f"{tmp_path}/cluster: ")


def test_a_duplicate_key_deep_in_small_json_is_refused(tmp_path):
    with pytest.raises(InputError, match="duplicate key 'nodeName'"):
        read_file(tmp_path, JSON.replace('"nodeName": "a1"', '"nodeName": "a1", "nodeName": "b1"'))


def test_too_many_objects_are_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_OBJECTS", 10)
    for content in (JSON, YAML):
        with pytest.raises(InputError, match="limit of 10 objects"):
            read(content)


def test_a_file_knows_only_the_kinds_that_it_holds_or_says_it_is_complete_for(read):
    assert read(JSON).knows(CLAIMS)
    lacking = without(CLAIMS.name)
    assert not read(lacking).knows(CLAIMS)
    assert read(lacking + '{"apiVersion": "v1", "kind": "PersistentVolumeClaimList", "items": []}').knows(
        CLAIMS
    )
    note = {"version": 1, "time": "", "complete": [CLAIMS.name]}
    assert read(json.dumps(json.loads(lacking) | {"podspread": note})).knows(CLAIMS)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("[yes, Off, ~, '', 0644, 0o644, 0x10, 1.5]", [True, False, None, "", 420, 420, 16, 1.5]),
        ("[2030-01-01, 22:30, =, .inf, '1', !!str 1]", ["2030-01-01", "22:30", "=", ".inf", "1", "1"]),
        ("{80: a, on: b}", {"80": "a", "on": "b"}),
        (
            "[&a {x: 1, y: 1}, &b {y: 2, z: 2}, {x: 3, <<: [*a, *b]}]",
            [{"x": 1, "y": 1}, {"y": 2, "z": 2}, {"x": 3, "y": 1, "z": 2}],
        ),
        ('{"a": 1, # JSON with a comment\n}', {"a": 1}),
    ],
)
def test_yaml_values_are_read_as_kubernetes_reads_them(written, value):
    assert read_documents(written) == [value]


@seeded
@given(json_values)
def test_what_pyyaml_or_json_writes_is_read_back(value):
    for write in (yaml.dump, json.dumps):
        assert read_documents(write({"a": value})) == [{"a": value}]


@seeded
@given(st.sampled_from(list(paths(LIST))), json_values)
def test_a_file_with_any_value_anywhere_is_read_or_is_one_error(tmp_path, path, junk):
    snapshot = result_or_refusal(read_file, tmp_path, json.dumps(replaced(LIST, path, junk)))
    assert snapshot is None or snapshot.nodes
