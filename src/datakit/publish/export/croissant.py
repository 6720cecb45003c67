"""Croissant 1.1 metadata, with the responsible-AI vocabulary."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from datakit.publish.datasheet.answers import Answers
from datakit.publish.export.record import Config, ExportRecord, Shard, hub_split

Node = dict[str, object]

_PARQUET = "application/x-parquet"
_TERMS = (
    *("arrayShape", "citeAs", "column", "containedIn", "equivalentProperty", "extract", "field"),
    *("fileObject", "fileProperty", "fileSet", "format", "includes", "isArray", "isLiveDataset"),
    *("jsonPath", "key", "md5", "parentField", "path", "recordSet", "references", "regex"),
    *("repeated", "replace", "samplingRate", "separator", "source", "subField", "transform"),
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "name": {"@container": "@language"},
    "description": {"@container": "@language"},
    **{term: f"cr:{term}" for term in _TERMS},
}
_MEDIA_TYPES = {"image": "sc:ImageObject", "mask": "sc:ImageObject", "video": "sc:VideoObject"}


def croissant(
    folder: Path,
    record: ExportRecord,
    answers: Answers,
    *,
    labels: Sequence[str],
    measured: Mapping[str, object],
    meanings: Mapping[str, str],
) -> Node:
    """Describe an export, with a record set for each split of each config.

    `measured` holds the responsible-AI fields from evidence. Unanswered ones are left out.
    `meanings` describe the columns.
    """
    is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", answers.published or "")
    fields: Node = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": [
            "http://mlcommons.org/croissant/1.1",
            "http://mlcommons.org/croissant/RAI/1.0",
        ],
        "name": answers.title or record.name,
        "description": answers.summary or f"{record.config().rows:,} samples in frozen splits.",
        "version": f"{record.config().version}.0",
        "identifier": f"sha256:{record.fingerprint}",
        "license": answers.licence,
        "url": answers.homepage,
        "citeAs": answers.citation,
        "creator": answers.creators and {"@type": "sc:Organization", "name": answers.creators},
        "datePublished": is_date and answers.published,
        **_answered(answers),
        **measured,
        "distribution": [node for config in record.configs for node in _files(config)],
        "recordSet": [
            *(node for config in record.configs for node in _record_sets(folder, config, meanings)),
            *([_label_set(labels)] if labels else []),
        ],
    }
    return {name: value for name, value in fields.items() if value}


def _answered(answers: Answers) -> Node:
    def given(*texts: str | None) -> list[str]:
        return [text for text in texts if text]

    return {
        "rai:dataCollection": "\n\n".join(
            given(answers.collection, answers.consent, answers.community)
        ),
        "rai:dataAnnotationProtocol": given(answers.labelling),
        "rai:dataUseCases": given(answers.purpose, answers.uses),
        "rai:dataSocialImpact": answers.impact,
        "rai:dataReleaseMaintenancePlan": "\n\n".join(given(answers.updates, answers.withdrawal)),
    }


def _files(config: Config) -> list[Node]:
    nodes = [_file_object(shard) for shard in config.shards]
    for split, shards in config.splits.items():
        if len(shards) > 1:
            name = f"data/{config.name}/{hub_split(split)}"
            includes = [shard.path for shard in shards]
            nodes.append(_node("cr:FileSet", name, encodingFormat=_PARQUET, includes=includes))
    return nodes


def _file_object(shard: Shard) -> Node:
    return _node(
        "cr:FileObject",
        shard.path,
        contentUrl=shard.path,
        contentSize=f"{shard.size} B",
        encodingFormat=_PARQUET,
        sha256=shard.sha256,
    )


def _record_sets(folder: Path, config: Config, meanings: Mapping[str, str]) -> list[Node]:
    schema = pq.read_schema(folder / config.shards[0].path)
    nodes, ids = [], _field_ids(schema.names)
    for split, shards in config.splits.items():
        name = f"{config.name}_{hub_split(split)}"
        origin: Node = {"fileObject": {"@id": shards[0].path}}
        if len(shards) > 1:
            origin = {"fileSet": {"@id": f"data/{config.name}/{hub_split(split)}"}}
        fields = [
            field | ({"description": meanings[c.name]} if c.name in meanings else {})
            for c in schema
            if (field := _field(f"{name}/{ids[c.name]}", c, origin))
        ]
        about = f"The part {split} of {config.name}."
        key = {"@id": f"{name}/sample_id"}
        nodes.append(_node("cr:RecordSet", name, description=about, key=key, field=fields))
    return nodes


def _field_ids(columns: Sequence[str]) -> dict[str, str]:
    """Map column names to unique ids without spaces or punctuation.

    >>> _field_ids(["a b", "a_b", "a-b"])
    {'a_b': 'a_b', 'a b': 'a_b_', 'a-b': 'a_b__'}
    """
    ids = {column: column for column in columns if re.fullmatch(r"\w+", column)}
    for column in (column for column in columns if column not in ids):
        plain = re.sub(r"\W", "_", column)
        while plain in ids.values():
            plain += "_"
        ids[column] = plain
    return ids


def _field(name: str, column: pa.Field, origin: Node) -> Node | None:
    """Describe one column, or return None for a nested type that Croissant cannot name."""
    is_list = pa.types.is_list(column.type)
    embedded = _MEDIA_TYPES.get(column.name) if pa.types.is_struct(column.type) else None
    kind = embedded or _data_type(column.type.value_type if is_list else column.type)
    if kind is None:
        return None
    source: Node = {**origin, "extract": {"column": column.name}}
    if embedded:
        source["transform"] = {"jsonPath": "bytes"}
    shape = {"isArray": True, "arrayShape": "-1"} if is_list else {}
    return _node("cr:Field", name, dataType=kind, source=source, **shape)


def _data_type(kind: pa.DataType) -> str | None:
    tests = {
        "sc:Text": pa.types.is_string,
        "sc:Integer": pa.types.is_integer,
        "sc:Float": pa.types.is_floating,
        "sc:Boolean": pa.types.is_boolean,
    }
    return next((name for name, test in tests.items() if test(kind)), None)


def _label_set(labels: Sequence[str]) -> Node:
    return _node(
        "cr:RecordSet",
        "labels",
        description="The name of each value of `label` in the default config.",
        key={"@id": "labels/index"},
        field=[
            _node("cr:Field", "labels/index", dataType="sc:Integer"),
            _node("cr:Field", "labels/name", dataType="sc:Text"),
        ],
        data=[{"labels/index": index, "labels/name": name} for index, name in enumerate(labels)],
    )


def _node(kind: str, name: str, /, **properties: object) -> Node:
    return {"@type": kind, "@id": name, "name": name, **properties}
