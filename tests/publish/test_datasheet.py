import hashlib
import json
import re
from xml.etree import ElementTree

import polars as pl
import pytest

from datakit import checks, evaluation, lineage, publish, splits
from datakit.evaluation.analyses.evaluate import write_evaluation
from datakit.evaluation.analyses.ladder import write_ladder
from datakit.manifest import Manifest, write_manifest
from datakit.manifest.labels import LabelMap
from datakit.publish.datasheet.answers import Answers
from datakit.runtime.files import write_json
from datakit.splits.versions.folder import verify_version
from datakit.splits.versions.record import VersionRecord

SECTIONS = [
    *("Motivation", "Composition", "Collection process"),
    *("Preprocessing, cleaning and labelling", "Uses", "Distribution", "Maintenance"),
]


def sheet(project):
    return (project.root / project.run("datasheet", "--json").json["path"]).read_text()


def claims(text, split):
    """The supported and the unsupported statements about a split."""
    part = text.split(f"#### A score on {split}\n")[1].split("\n#")[0]
    supported, _, unsupported = part.partition("Does not support")
    return supported, unsupported


def score(project, name):
    settings = evaluation.EvaluateSettings(models=("knn",))
    result = evaluation.evaluate(splits.open_manifest(project.split(name)), settings)
    write_evaluation(result, project.root / "results/scores" / name)
    return result.scores["knn"].interval.as_points()


@pytest.fixture
def described(tmp_path):
    """The datasheet of a table of twelve samples, frozen as `mine`."""

    def describe(settings, **columns):
        table = {"sample_id": list("abcdefghijkl"), "label": ["x", "y"] * 6, **columns}
        manifest = Manifest(pl.DataFrame(table)).with_label_map(LabelMap.of(table["label"]))
        manifest = write_manifest(manifest, tmp_path / "manifests/d/samples.parquet")
        splits.freeze(
            manifest, tmp_path / "manifests/d/splits/mine", splits.SplitSettings(**settings)
        )
        return publish.write_datasheet(tmp_path).path.read_text()

    return describe


def test_clips_are_described_by_class_resolution_and_orientation(described):
    text = described(
        {"by": (), "leaky": True},
        path=[f"{number}.mp4" for number in range(12)],
        frames=[10, 100] * 5 + [40, 100],
        sign_start=[None, 20] * 6,
        sign_end=[None, 50] * 6,
        brightness=[float(level) for level in range(12)],
        width=[1080] * 4 + [1920] * 2 + list(range(101, 107)),
        height=[1920] * 4 + [1080] * 2 + list(range(101, 107)),
    )
    for row in [
        "| 12 | 10 | 30 | 40 | 0 | 5.5 | 11 |",
        "| x | 6 | 10 | 10 | 40 | 0 | 5 | 10 |",
        "| y | 6 | 30 | 30 | 30 | 1 | 6 | 11 |",
        "| 1920 × 1080 | 6 | 50.0% |",
        "| 2 others | 2 | 16.7% |",
        "| square | 6 | 50.0% |\n| portrait | 4 | 33.3% |\n| landscape | 2 | 16.7% |",
    ]:
        assert row in text


def test_seven_sections_hold_the_measured_facts(project):
    project.grow()
    text = sheet(project)
    assert re.findall(r"^## (.*)", text, re.MULTILINE) == SECTIONS
    assert "| Samples | 36 |" in text
    assert "| 2 | N | 12 | 6 |" in text
    assert "| signer_id | 6 | 36 | recorded by the dataset's makers |" in text
    for version in ("v1.0.parquet", "v1.1.parquet"):
        assert verify_version(project.split() / version).record(VersionRecord).fingerprint in text


def test_results_are_shown_with_plots_and_no_name_and_twice_the_same(project):
    project.run("split", project.samples, "--out", project.split("random"), "--leaky", "--by", "")
    reports = {
        name: checks.check_manifest(splits.open_manifest(project.split(name)), engine="polars")
        for name in ("random", "signer")
    }
    write_json(
        project.root / "results/checks.json",
        {n: r.model_dump(mode="json") for n, r in reports.items()},
    )
    manifest, analyses = splits.open_manifest(project.samples), project.root / "results/analyses"
    ladder = evaluation.ladder(manifest, evaluation.LadderSettings(rungs=("random", "signer")))
    write_json(analyses / "steps/ladder.json", ladder.model_dump(mode="json"))
    calibration = lineage.calibrate(manifest, lineage.CalibrateSettings(images=10))
    write_json(analyses / "rules/calibration.json", calibration.model_dump(mode="json"))
    project.run(
        "augment", project.split(), "--out", "data/augmented/signer/samples.parquet", "--copies", 1
    )
    points = score(project, "signer")
    text = sheet(project)
    assert f"| knn | {points} |" in text
    assert ladder.rungs[1].drops["knn"].as_points() in text
    assert "| Perceptual hashes within 4 bits |" in text and not re.search(r"dct:|align|rung", text)
    assert "1 derivative (seed 0)" in text
    assert "A score on source" not in text
    assert "Supports" not in claims(text, "random")[0]
    assert "leaky on purpose" in claims(text, "random")[1]
    plots = [project.root / "datasheets" / name for name in re.findall(r"\]\((.*\.svg)\)", text)]
    drawn = [plot.read_text() for plot in plots]
    assert len([ElementTree.fromstring(svg) for svg in drawn]) == 4
    assert not re.search("|".join(project.names), text + "".join(drawn))
    assert (sheet(project), [plot.read_text() for plot in plots]) == (text, drawn)


def test_scores_of_an_earlier_version_are_not_shown(project):
    points = score(project, "signer")
    assert points in sheet(project)
    project.grow()
    assert points not in sheet(project)


def test_results_from_before_a_withdrawal_are_not_published(project):
    points = score(project, "signer")
    rungs = evaluation.LadderSettings(rungs=("random", "signer"))
    ladder = evaluation.ladder(splits.open_manifest(project.samples), rungs)
    write_ladder(ladder, project.root / "results/analyses/steps")
    read = {"md5": hashlib.md5(project.samples.read_bytes()).hexdigest()}
    write_json(project.root / "dvc.lock", {"stages": {"analyse@steps": {"deps": [read]}}})
    assert project.export()["stale"] == [] and "“steps”" in sheet(project)
    project.withdraw("Maryam")
    assert project.export()["stale"] == ["steps"]
    assert not re.search(f"“steps”|{re.escape(points)}", (project.out / "README.md").read_text())
    # As after a run that renewed the manifest, and stopped before the analyses.
    write_manifest(splits.open_manifest(project.samples), project.samples)
    assert "changed since: steps." in sheet(project)


def test_claims_follow_the_evidence(project):
    text = sheet(project)
    supported, unsupported = claims(text, "signer")
    assert (
        "New people: no signer is in two parts. The score rests on 2 held-out signers" in supported
    )
    assert "New recordings: no recording is in two parts. This holds in this version" in supported
    assert "is unknown for every sample" in unsupported
    supported, unsupported = claims(text, "source")
    frozen = splits.open_manifest(project.split("source")).samples
    seen = frozen.filter(split="test")["signer_id"].is_in(
        frozen.filter(split="train")["signer_id"].implode()
    )
    share = "100%" if seen.all() else f"{seen.mean():.1%}"
    assert "New people" not in supported
    assert f"New people: {share} of held-out samples share their signer" in unsupported


def test_inferred_groups_are_not_called_sources(described):
    text = described({"folds": 2}, source_id=list("112233445566"), source_basis=["similar"] * 12)
    supported, unsupported = claims(text, "mine")
    assert "similarity group" in supported
    assert "inferred from pixels" in supported
    assert "New photos" not in text
    assert "New people: the signer is unknown" in unsupported


def test_partly_unknown_signers_support_no_claim_about_people(described):
    text = described(
        {"folds": 2, "unknown": "independent"}, signer_id=[*"1122334455", "unknown", None]
    )
    assert "it is unknown for 2 samples" in claims(text, "mine")[1]
    assert "5 signers" in text


def test_labels_stay_text(described, tmp_path):
    text = described({"folds": 2}, signer_id=list("112233445566"), label=["<b>|x", "[y](z)&"] * 6)
    assert r"| \<b\>\|x |" in text
    assert "[y](z)" not in text
    plot = ElementTree.parse(tmp_path / "datasheets/d.plots/labels.svg")
    assert "<b>|x" in plot.getroot().itertext()


def test_answers_are_shown_and_never_overwritten(project):
    assert sheet(project).count("*Unanswered.*") == len(Answers().unanswered)
    answers = project.root / "datasheets/hands.answers.yaml"
    typed = (
        answers.read_text()
        .replace("funding:", "funding: no")
        .replace("contact:", "contact: +0044123")
        .replace("consent:", "consent: |\n  In **writing**.")
    )
    typed = (
        (typed + "license: MIT\n")
        .replace("published:", "published: 2024-05-01")
        .replace("\n", "\r\n")
    )
    answers.write_bytes(typed.encode("utf-8-sig"))
    text = sheet(project)
    for answer in (
        "paid for it?** no",
        "In **writing**.",
        "?** 2024-05-01",
        "** MIT",
        "** +0044123",
    ):
        assert answer in text
    assert answers.read_bytes() == typed.encode("utf-8-sig")


@pytest.mark.parametrize(
    ("file", "content", "named"),
    [
        ("datasheets/hands.answers.yaml", "consnet: yes", "consnet"),
        ("datasheets/hands.answers.yaml", "purpose: a: b", "not valid YAML"),
        ("datasheets/hands.answers.yaml", "just words", "name: answer"),
        ("results/checks.json", json.dumps([1]), "checks.json"),
    ],
)
def test_a_bad_file_is_named(project, datakit, file, content, named):
    (project.root / file).parent.mkdir()
    (project.root / file).write_text(content)
    outcome = datakit("datasheet")
    assert outcome.exit_code == 2
    assert named in outcome.stderr


def test_outside_a_project_it_says_what_to_do(datakit, tmp_path):
    assert "datakit init" in datakit("datasheet", tmp_path).stderr
    assert not list(tmp_path.iterdir())


def section(text, title):
    return text.partition(f"### {title}\n")[2].partition("\n#")[0]


def test_the_changelog_gives_counts_and_reasons_and_names_nobody(project):
    project.run("withdraw", project.samples, "--signer", "Maryam", "--reason", "Moved to Lagos")
    project.grow()
    project.run("split", project.samples, "--out", project.split(), "--major", 2, "--seed", 1)
    answers = project.root / "datasheets/hands.answers.yaml"
    answers.parent.mkdir()
    answers.write_text("versions: {1.1: Spring., signer 2.0: A fairer test.}")
    text = sheet(project)
    changelog = section(text, "Changelog")
    assert "| signer | 1.0 | 30 | 5 |  | The first version. |" in changelog
    changes = "6 added, 6 withdrawn; 1 signer added; 1 signer removed"
    assert f"| source | 1.1 | 30 | 5 | {changes} | New data; a withdrawal. Spring. |" in changelog
    assert "Assigned afresh; seed was 0 and is now 1. A fairer test. |" in changelog
    assert not re.search("Maryam|Zainab|Lagos", text)


def test_fields_are_described_and_a_card_lists_only_those_published(project):
    answers = project.root / "datasheets/hands.answers.yaml"
    answers.parent.mkdir()
    answers.write_text("columns: {gender: As each person gave it}")
    fields = section(sheet(project), "Fields")
    assert "| gender | As each person gave it | 30 |" in fields
    assert re.findall(r"(\w+) \| Not described", fields) == ["notes"]
    project.export()
    published = section((project.out / "README.md").read_text(), "Fields")
    assert "| image |" in published and not re.search("gender|notes|Not described", published)


def test_the_strictest_split_is_recommended_and_its_checks_are_folded(project):
    text = sheet(project)
    assert "- Use signer, version 1.0. It keeps apart signer_id" in text
    shown, folded = section(text, "Checks").split("<details>")
    assert re.fullmatch(r"signer passes \d+ checks. source passes \d+ checks.", shown.strip())
    assert folded.count("The table has rows") == 1


def test_known_errors_are_counted(described):
    hashes = [f"{number:064x}" for number in (0, 0, *range(2, 12))]
    people, published = list("112233445566"), ["train"] * 9 + ["test"] * 3
    text = described({"by": "signer_id"}, sha256=hashes, signer_id=people, split=published)
    errors = section(text, "Known errors")
    assert "under another label: 2 of 12." in errors
    assert "Exact copies of another sample: 1 of 12." in errors
    assert "leaks through signer_id: 1 of 3 held-out samples." in errors
