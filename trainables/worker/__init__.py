"""From Ray Tune's Trainable to the process that trains. `supervisor.py` notices a hung trial."""
