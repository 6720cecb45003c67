# Makes data/raw: the videos, with their keypoints beside them. `dvc repro` in the study runs this
# first, because ingest depends on that folder.
stages:
  extract:
    wdir: ..
    cmd:
      - test -e data/mediapipe/bin/python || python -m venv data/mediapipe
      - data/mediapipe/bin/python -c "import mediapipe" ||
        PIP_CONSTRAINT= data/mediapipe/bin/pip install --quiet mediapipe==0.10.21
      - datakit ingest data/videos --out data/videos.parquet
      - datakit poses data/videos.parquet data/keypoints --out data/videos.parquet
        --mediapipe data/mediapipe/bin/python
      - mkdir data/raw && cp -RL data/videos data/keypoints data/raw/ && chmod -R u+w data/raw
    deps: [data/videos]
    outs:
      - data/raw: {cache: false}
