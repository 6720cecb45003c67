import json

import numpy as np
import polars as pl
import pytest
from PIL import Image

from datakit import ingest, publish
from datakit.evaluation import Interval
from datakit.evaluation.statistics.intervals import over_seeds
from datakit.manifest import write_manifest
from datakit.manifest.storage import read_manifest
from datakit.mitigation import MitigationSettings, compare_mitigations
from datakit.mitigation.comparison import changes_of, scores_of
from datakit.mitigation.reports import mitigation_table

KNN = {"models": ["knn"], "folds": 2, "model": {"size": 8, "seeds": [0, 1]}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Twelve people show two labels. The left-handed four show each with the other's pattern."""
    root, random = tmp_path_factory.mktemp("hands"), np.random.default_rng(0)
    patterns = random.uniform(60, 200, (2, 8, 8))
    for person, label, take in np.ndindex(12, 2, 3):
        pixels = patterns[label ^ (person < 4)] + random.normal(0, 10, (8, 8))
        path = root / "set" / "ab"[label] / f"{person}_{take}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    hands = [*["Left", "left "] * 2, *["right"] * 7, "NA"]
    pl.DataFrame({"Participant": range(12), "Hand": hands}).write_csv(root / "people.csv")
    settings = ingest.IngestSettings(pattern="{label}/{signer_id}_{}.png")
    manifest = ingest.read_dataset(root / "set", settings)
    manifest = manifest.with_samples(manifest.samples.with_columns(brisque=40.0))
    write_manifest(manifest, root / "m.parquet")
    (root / "knn.yaml").write_text(json.dumps(KNN))
    return root


@pytest.fixture
def mitigate(datakit, folder):
    given = [folder / "m.parquet", "--params", folder / "knn.yaml", "--join", folder / "people.csv"]
    return lambda *more: datakit("mitigate", *given, *more)


def test_pictures_too_small_for_brisque_leave_its_mitigations_out(folder):
    manifest = read_manifest(folder / "m.parquet")
    manifest = manifest.with_samples(manifest.samples.drop("brisque"))
    report = compare_mitigations(manifest, MitigationSettings(artificial=True, **KNN))
    assert "low-quality is left out, for lack of brisque." in report.notes


def test_a_real_effect_is_found_with_its_cost_to_the_others(mitigate, tmp_path):
    printed = mitigate("--by", "hand", "--group", "LEFT", "--out", tmp_path / "out")
    report = json.loads((tmp_path / "out/mitigations.json").read_text())
    assert report["group"] == {"name": "Left", "rows": 24, "signers": 4}
    assert report["others"] == {"name": "right", "rows": 42, "signers": 7}
    arms = {arm["mitigation"]: arm for arm in report["arms"]}
    for name, scores in {"only-group": [1, 0], "only-others": [0, 1]}.items():
        assert [arms[name][side]["top1"]["estimate"] for side in ("group", "others")] == scores
    assert arms["only-group"]["gap_change"]["low"] > 0 and arms["only-group"]["parity"] is None
    assert arms["none"]["parity"]["estimate"] < 1 and arms["none"]["top1_change"] is None
    assert arms["random"]["train_rows"] > arms["none"]["train_rows"] == 36
    assert arms["low-quality"]["top1_change"]["estimate"] == 0
    for text in (printed.stdout, (tmp_path / "out/mitigations.md").read_text()):
        assert "length is left out" in text and "hand is unknown: 6 rows" in text
        assert "only-others" in text and "artificial" not in text


def test_the_datasheet_shows_mitigations_but_not_of_a_person(mitigate, folder, tmp_path):
    write_manifest(read_manifest(folder / "m.parquet"), tmp_path / "manifests/d/samples.parquet")
    for name, (by, group) in {"hands": ("hand", "left"), "one": ("signer_id", "11")}.items():
        out = tmp_path / "results/analyses" / name
        fitted = mitigate("--by", by, "--group", group, "--mitigation", "random", "--out", out)
        assert fitted.exit_code == 0, fitted.stderr
    page = publish.write_datasheet(tmp_path).path.read_text()
    hands, one = page.split("### Mitigations: ")[1:]
    table = (tmp_path / "results/analyses/hands/mitigations.md").read_text().partition("\n\n")[0]
    assert table in hands and "| knn | random |" in table
    assert "Not shown" in one and "| knn |" not in one


def test_an_artificial_grouping_says_so_and_ignores_the_order_of_rows(folder):
    manifest = read_manifest(folder / "m.parquet")
    settings = MitigationSettings(**KNN, artificial=True, mitigations=["only-group"])
    report = compare_mitigations(manifest, settings)
    assert (report.group.signers, report.others.signers, report.by) == (6, 6, None)
    assert "The grouping is artificial" in mitigation_table(report).markdown()
    assert (
        compare_mitigations(manifest.with_samples(manifest.samples.reverse()), settings) == report
    )


def test_shifted_labels_are_taught_and_true_ones_tested(folder):
    manifest = read_manifest(folder / "m.parquet").filter(pl.col("signer_id").cast(int) >= 4)
    manifest = manifest.with_samples(manifest.samples.with_columns(kind="label"))
    settings = MitigationSettings(**KNN, by="kind", group="a", mitigations=["label-shift"])
    plain, shifted = compare_mitigations(manifest, settings).arms
    assert (plain.relabelled_rows, plain.overall.top1.estimate) == (0, 1)
    assert 6 <= shifted.relabelled_rows <= 18 and 0.2 < shifted.overall.top1.estimate < 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "either"),
        (["--by", "hand"], "Left, right"),
        (["--by", "hand", "--group", "both"], "No row has 'both'"),
        (["--by", "hnad", "--group", "left"], "no column"),
        (["--by", "brisque", "--group", "40"], "fewer than two"),
        (["--artificial", "--mitigation", "length"], "needs length"),
        (["--artificial", "--mitigation", "magic"], "label-shift"),
        (["--artificial", "--unit", "recording_id"], "--unit"),
    ],
)
def test_a_request_that_cannot_be_met_is_explained(mitigate, options, cause):
    outcome = mitigate(*options)
    assert outcome.exit_code == 2 and cause in outcome.stderr


def simulated(random):
    """Ten signers and three seeds, each with luck of its own, and no gap between the sides."""
    seed, signer, _ = np.indices((3, 10, 40)).reshape(3, -1)
    chance = 0.6 + random.normal(0, 0.05, 10)[signer] + random.normal(0, 0.08, 3)[seed]
    wrong = (random.random(len(seed)) > chance).astype(int)
    columns = {"seed": seed, "signer_id": signer.astype(str), "label": 0, "prediction": wrong}
    return pl.DataFrame(columns | {"side": np.where(signer < 5, "group", "others")})


def test_lucky_seeds_are_not_taken_for_a_change():
    random = np.random.default_rng(0)
    changes = [changes_of(simulated(random), simulated(random))["top1_change"] for _ in range(60)]
    assert np.mean([not each.low <= 0 <= each.high for each in changes]) <= 0.07


def test_parity_is_always_the_groups_over_the_others():
    rows = simulated(np.random.default_rng(1))
    swap = pl.col("side").replace({"group": "others", "others": "group"})
    first, second = scores_of(rows), scores_of(rows.with_columns(swap))
    for found in (first, second):
        group, others = (found[side].top1.estimate for side in ("group", "others"))
        assert found["parity"].estimate == pytest.approx(group / others, abs=1e-4)
        assert found["parity"].low < group / others < found["parity"].high
        assert found["gap"].estimate == pytest.approx(group - others, abs=1e-4)
    assert first["gap"].low == pytest.approx(-second["gap"].high)


def test_seeds_widen_an_interval_only_if_they_differ():
    given = Interval(estimate=0.5, low=0.47, high=0.53, groups=9)
    assert over_seeds(given, np.array([0.5, 0.5]), limits=(0, 1)) == given
    widened = over_seeds(given, np.array([0.48, 0.5, 0.52]), limits=(0, 1))
    assert widened.high == pytest.approx(0.5 + np.hypot(0.03, 4.303 * 0.02 / 3**0.5), abs=1e-4)


def test_a_split_that_signers_cross_is_kept_only_on_request_and_says_so(folder):
    manifest = read_manifest(folder / "m.parquet")
    part = pl.when(pl.col("path").str.ends_with("_0.png")).then(pl.lit("test"))
    manifest = manifest.with_samples(manifest.samples.with_columns(split=part.fill_null("train")))
    for keep, tested in ((False, 72), (True, 24)):
        settings = MitigationSettings(artificial=True, mitigations=["none"], keep_split=keep, **KNN)
        report = compare_mitigations(manifest, settings)
        assert report.group.rows + report.others.rows == tested
        assert any("not scores on new ones" in note for note in report.notes) == keep


def test_quality_may_come_from_a_joined_table(folder, tmp_path):
    manifest = read_manifest(folder / "m.parquet")
    manifest.samples.select("sample_id", brisque=0).write_csv(tmp_path / "quality.csv")
    manifest = manifest.with_samples(manifest.samples.drop("brisque"))
    chosen = {"mitigations": ["high-quality"], "join": [tmp_path / "quality.csv"]}
    plain, doubled = compare_mitigations(
        manifest, MitigationSettings(artificial=True, **chosen, **KNN)
    ).arms
    assert doubled.train_rows == 2 * plain.train_rows
