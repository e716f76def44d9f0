"""Training: batches, targets, losses and the loop."""

import edgedet.models  # noqa: F401  (says what to install if torch is missing)
