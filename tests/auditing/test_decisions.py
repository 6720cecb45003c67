"""An audit under a person's decisions."""

import polars as pl
import pytest

import datakit as api
from datakit import splits
from datakit.auditing import pipeline
from datakit.auditing.history import Request
from datakit.errors import InputError

pytestmark = pytest.mark.usefixtures("without_scores")


@pytest.fixture
def audit(draw_photos, tmp_path):
    """Audit 40 unrelated images under some decisions, in which {n} is image n."""
    paths = [f"img/{n}.png" for n in range(40)]
    folder = draw_photos(tmp_path / "photos", {path: n for n, path in enumerate(paths)})

    def run(decisions="", *, columns=None, **options):
        table = {"file": paths, "label": ["ab"[n % 2] for n in range(40)], **(columns or {})}
        pl.DataFrame(table).write_csv(folder / "meta.csv")
        (tmp_path / "out").mkdir(exist_ok=True)
        (tmp_path / "out/decisions.txt").write_text(decisions.format(*paths))
        return api.audit(folder, out=tmp_path / "out", scenes=False, **options)

    return run


def column(manifest, name):
    values = dict(manifest.samples.select("path", name).rows())
    return [values[f"img/{n}.png"] for n in range(40)]


def test_one_decision_changes_one_sample_of_the_clean_split(audit, tmp_path):
    before = column(audit().repaired, "split")
    first, second = (2 * before[::2].index(name) for name in ("train", "test"))
    decision = f"same img/{first}.png img/{second}.png"
    again = audit(decision)
    after = column(again.repaired, "split")
    assert after[first] == after[second]
    assert sum(a != b for a, b in zip(before, after, strict=True)) == 1
    assert "differs from the last audit's in 1 sample." in repr(again)
    assert Request.read(tmp_path / "out").options == {"scenes": False}
    assert audit(decision, seed=1).summary.clean.revised is None
    assert column(audit().repaired, "split") == before


def test_an_audit_that_is_stopped_does_not_lose_the_clean_split(audit, tmp_path):
    def stop(*_):
        raise KeyboardInterrupt

    before = column(audit().repaired, "split")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline, "write_manifest", stop)
        audit("set aside {0}")
    assert not (tmp_path / "out/summary.json").exists()
    again = audit("set aside {0}")
    assert again.summary.clean.revised is not None
    assert column(again.repaired, "split")[1:] == before[1:]
    assert not (tmp_path / "out/.datakit/last").exists()


def test_labels_are_corrected_and_samples_set_aside(audit):
    found = audit('label {0} b\nlabel {0} "no sign"  # mine\nSet-aside: {1}\n')
    assert column(found.repaired, "label")[0] == "no sign"
    assert found.repaired.label_map.names == ("a", "b", "no sign")
    assert column(found.repaired, "split")[1] is None
    assert found.summary.decisions == {"label": 2, "aside": 1}


def test_two_ids_of_one_person_leak_and_keep_their_ids(audit):
    people = {"signer": [f"p{n // 4}" for n in range(40)], "split": ["train"] * 32 + ["test"] * 8}
    found = audit("same person {0} {39}\nnot same person {4} {5}", columns=people)
    assert found.summary.leakage.leaking == ("decided_person",)
    assert column(found.repaired, "signer_id") == people["signer"]
    assert column(found.repaired, "split") == [None] * 4 + people["split"][4:]


@pytest.mark.parametrize(
    ("line", "message"),
    [("same person {0} {1}", "need a signer_id"), ("label {0}", "not a decision")],
)
def test_an_unusable_line_is_named(audit, line, message):
    with pytest.raises(InputError, match=f"Line 1.*{message}"):
        audit(line)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_decision_on_a_withdrawn_sample_still_joins_the_two_people(audit, tmp_path, is_deleted):
    (tmp_path / "dvc.yaml").touch()
    people = {"signer": [f"p{n // 4}" for n in range(40)], "split": ["train"] * 32 + ["test"] * 8}
    audit("same person {0} {39}\nlabel {0} b\n", columns=people)
    splits.withdraw(tmp_path / "out/manifest.parquet", {"sample_id": ["img/0.png"]})
    if is_deleted:
        (tmp_path / "photos/img/0.png").unlink()
    found = api.audit(tmp_path / "photos", out=tmp_path / "out", scenes=False)
    assert found.summary.leakage.leaking == ("decided_person",)
    assert found.summary.decisions == {"person": 1}
    assert "# Names a withdrawn sample: label" in (tmp_path / "out/decisions.txt").read_text()


def test_a_key_that_crosses_and_that_by_leaves_out_is_advised_first(audit):
    columns = {"signer": [f"p{n % 4}" for n in range(40)], "split": ["train"] * 32 + ["test"] * 8}
    *_, first, second = audit(columns=columns, by=["lineage_id"]).lines
    assert first.text.startswith("datakit audit") and first.text.endswith("--by signer_id")
    assert "does not cover signer_id: datakit split" in second.text
