# Makes data/raw. `dvc repro` in the study runs this first, because ingest depends on that folder.
stages:
  stills:
    wdir: ..
    cmd:
      - test -e data/mediapipe/bin/python || python -m venv data/mediapipe
      - data/mediapipe/bin/python -c "import mediapipe" ||
        PIP_CONSTRAINT= data/mediapipe/bin/pip install --quiet mediapipe==0.10.21
      - data/mediapipe/bin/python compose/stills.py data/sources data/massey data/stills.npz
    deps: [compose/stills.py, data/sources, data/massey]
    outs:
      - data/stills.npz: {cache: false}
  compose:
    wdir: ..
    cmd: python compose/compose.py data/stills.npz data/raw
    deps: [compose/compose.py, compose/words.txt, data/stills.npz]
    outs:
      - data/raw: {cache: false}
