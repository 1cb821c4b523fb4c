#!/usr/bin/env bash
# The largest local model, which `make test` does not download by itself.
set -euo pipefail

.venv/bin/python - <<'PYTHON'
from memhold.embeddings.loading import locate
from memhold.embeddings.profiles import PROFILES

model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
locate(model, weights=[PROFILES[model].weights], revision=PROFILES[model].revision)
PYTHON
