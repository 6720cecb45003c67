"""Write the files that describe an export: the card, its plots, Croissant and the record."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import yaml

from datakit.checks import CheckReport
from datakit.manifest.labels import LabelMap, natural_order
from datakit.publish.datasheet import evidence
from datakit.publish.datasheet.answers import Answers, read_answers
from datakit.publish.datasheet.claims import claims_for
from datakit.publish.datasheet.composition import SCENE_CAVEAT, count_groups
from datakit.publish.datasheet.fields import meanings
from datakit.publish.datasheet.page import Page
from datakit.publish.datasheet.sections import compose
from datakit.publish.export.croissant import croissant
from datakit.publish.export.record import (
    CARD_FILE,
    CROISSANT_FILE,
    MEDIA_COLUMNS,
    RECORD_FILE,
    Config,
    ExportRecord,
    hub_split,
)
from datakit.publish.export.sources import Source
from datakit.runtime.text import counted

# The Hub rejects a card whose licence is not on its list. Any other answer becomes `other`.
_LICENCES = {
    *("apache-2.0", "mit", "bsd-2-clause", "bsd-3-clause", "gpl-2.0", "gpl-3.0", "unlicense"),
    *("cc0-1.0", "cc-by-2.0", "cc-by-3.0", "cc-by-4.0", "cc-by-sa-3.0", "cc-by-sa-4.0"),
    *("cc-by-nc-2.0", "cc-by-nc-3.0", "cc-by-nc-4.0", "cc-by-nc-sa-3.0", "cc-by-nc-sa-4.0"),
    *("cc-by-nd-4.0", "cc-by-nc-nd-3.0", "cc-by-nc-nd-4.0", "c-uda", "odbl", "odc-by", "pddl"),
    *("cdla-permissive-1.0", "cdla-permissive-2.0", "cdla-sharing-1.0"),
}
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B")


def gather(
    sources: Sequence[Source],
    reports: Sequence[CheckReport],
    label_map: LabelMap,
    *,
    answers: Path | None,
) -> evidence.Evidence:
    """Collect the card's facts from the exported versions, so that it describes no other rows."""
    first = sources[0]
    # The default leads. The order of the others must not depend on how they came to be exported.
    checked = {pair[0].name: pair for pair in zip(sources, reports, strict=True)}
    names = dict.fromkeys([first.name, *natural_order(checked)])
    project, name = evidence.project_of(first.path) or (None, first.dataset)
    if project and answers is None and evidence.answers_path(project, name).is_file():
        answers = evidence.answers_path(project, name)
    return evidence.Evidence(
        name=name,
        manifest=first.manifest,
        classes=label_map.names,
        splits=tuple(
            evidence.split_evidence(source.name, source.manifest, report, project)
            for source, report in map(checked.__getitem__, names)
        ),
        studies=evidence.read_studies(project, name) if project else evidence.Studies(),
        answers=read_answers(answers) if answers else Answers(),
    )


def card_page(folder: Path, record: ExportRecord, found: evidence.Evidence) -> Page:
    """The datasheet of the export whose shards are in `folder`."""
    return compose(
        found,
        plot_folder="plots",
        published=_columns(folder, record),
        opening=partial(_describe_use, record=record),
        distribution=partial(_describe_export, record=record, found=found),
    )


def _columns(folder: Path, record: ExportRecord) -> list[str]:
    schema = pq.read_schema(folder / record.config().shards[0].path)
    # A kept column of the user's own may have this name too.
    return [each.name for each in schema if each.name != "mask" or each.type.num_fields]


def write_card(folder: Path, record: ExportRecord, found: evidence.Evidence) -> ExportRecord:
    """Write the describing files, and return the record as stored, with its plots listed."""
    columns, page = _columns(folder, record), card_page(folder, record, found)
    fields = front_matter(record, title=found.title, licence=found.answers.licence, columns=columns)
    labels = () if record.settings.manifest_only else found.classes
    measured = _responsible_ai(found, record)
    described = croissant(
        folder,
        record,
        found.answers,
        labels=labels,
        measured=measured,
        meanings=meanings(found.manifest, found.answers),
    )
    record = record.model_copy(update={"plots": tuple(page.plots)})
    texts = {
        **page.plots,
        CARD_FILE: card_text(fields, page.markdown),
        CROISSANT_FILE: json.dumps(described, indent=2, ensure_ascii=False) + "\n",
        RECORD_FILE: record.json_text(),
    }
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return record


def _describe_use(page: Page, *, record: ExportRecord) -> None:
    if record.settings.manifest_only:
        page.say(
            "This export holds ids, hashes and parts, and no media. Lay it over your own copy:"
        )
        page.code("sh", "datakit apply THIS_FOLDER YOUR_COPY --out split.parquet")
    else:
        call = f'datasets.load_dataset(FOLDER_OR_REPOSITORY, "{record.default}")'
        page.code("python", f"import datasets\n\nsplits = {call}")


def _describe_export(page: Page, *, record: ExportRecord, found: evidence.Evidence) -> None:
    page.heading(3, "This export")
    page.say(f"Its fingerprint is {record.fingerprint}. It covers the rows as they are published.")
    rows = [[config.name, f"{config.rows:,}", config.fingerprint] for config in record.configs]
    page.table(["Config", "Samples", "Fingerprint"], rows)
    page.say(*_disclosure(record, found))


def _disclosure(record: ExportRecord, found: evidence.Evidence) -> list[str]:
    settings = record.settings
    sentences = ["Ids are as the makers hold them." if settings.real_ids else "Ids are pseudonyms."]
    has_scenes = any(split.manifest.has_inferred_scenes for split in found.splits)
    if kept := [name for name in settings.keep if not (has_scenes and name == "scene_id")]:
        sentences.append(f"These columns are published as they are: {', '.join(kept)}.")
    if has_scenes and "scene_id" in settings.keep:
        sentences.append(f"The column scene_id is {SCENE_CAVEAT}.")
    elif has_scenes:
        sentences.append("Inferred scenes are not published, as they would link people's samples.")
    if not settings.manifest_only:
        sentences += [
            "No picture was blurred, so people in them may be recognised.",
            "Only spans that were cut from a longer video are re-encoded.",
            f"EXIF and container tags were {'kept' if settings.keep_metadata else 'removed'}.",
            f"Any sound was {'kept' if settings.keep_audio else 'removed'}.",
        ]
    return [*sentences, "Samples withdrawn before the export are left out of every config."]


def _responsible_ai(found: evidence.Evidence, record: ExportRecord) -> dict[str, object]:
    answers, samples = found.answers, found.samples
    signers = count_groups(samples, "signer_id")
    people = (
        f"It shows {counted(signers, 'known signer')}." if signers else "Its signers are unknown."
    )
    limits = [
        f"A score on {split.name} does not support claims about this. {claim}"
        for split in found.splits
        for claim in claims_for(split, found.studies).unsupported
    ]
    gates = [f"{split.name}: {split.report.verdict}" for split in found.splits]
    left_out = len(found.manifest) - samples.height
    return {
        "rai:dataBiases": [*filter(None, [answers.population]), people],
        "rai:dataLimitations": [*filter(None, [answers.misuses]), *limits],
        "rai:dataPreprocessingProtocol": [*filter(None, [answers.preparation]), *gates],
        "rai:dataCollectionMissingData": f"Samples set aside or withdrawn: {left_out:,}.",
        "rai:personalSensitiveInformation": [
            *filter(None, [answers.sensitive]),
            " ".join(_disclosure(record, found)),
        ],
    }


def hub_licence(answer: str) -> str:
    """The Hub's id for a licence.

    >>> hub_licence("CC BY-NC 4.0"), hub_licence("Research use only")
    ('cc-by-nc-4.0', 'other')
    """
    name = re.sub(r"\s+", "-", answer.lower())
    return name if name in _LICENCES else "other"


def front_matter(
    record: ExportRecord, *, title: str, licence: str | None, columns: list[str]
) -> dict[str, object]:
    """The YAML fields at the top of the card, which the Hub and `datasets` read."""
    kinds = [kind for kind in MEDIA_COLUMNS if kind in columns]
    is_labelled = "label" in columns or "labels" in columns
    tasks = [f"{kind}-classification" for kind in kinds if is_labelled]
    digits = len(str(record.config().rows))
    fields: dict[str, object] = {
        "pretty_name": " ".join(title.split()),
        "license": licence and hub_licence(licence),
        "task_categories": [*tasks, "image-segmentation"] if "mask" in columns else tasks,
        "size_categories": [_SIZES[max(0, digits - 3)]],
        "tags": ["datakit", *kinds],
        "configs": [_config_entry(config, record.default) for config in record.configs],
    }
    return {name: value for name, value in fields.items() if value}


def _config_entry(config: Config, default: str) -> dict[str, object]:
    # Each file by name, never by pattern, so that no stale shard can match.
    files = [
        {"split": hub_split(split), "path": [shard.path for shard in shards]}
        for split, shards in config.splits.items()
    ]
    marked = {"default": True} if config.name == default else {}
    return {"config_name": config.name, "data_files": files, **marked}


def card_text(fields: Mapping[str, object], body: str) -> str:
    # PyYAML, as that is what reads it: a split called `no` needs quotes there.
    header = yaml.safe_dump(dict(fields), sort_keys=False, allow_unicode=True, width=1000)
    return f"---\n{header}---\n\n{body.lstrip()}"
