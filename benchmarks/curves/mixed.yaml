# Small BiDAFs against small Transformers, with batch size and dropout, all trained to the end.
name: mixed
data:
  train: rajpurkar/squad
  validation_limit: 1000
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.50d.txt
model:
  max_answer: 15
  one_of:
    - name: bidaf
      hidden_size: {choice: [8, 16, 24]}
      modelling_layers: {int: [0, 1]}
      dropout: {uniform: [0, 0.3]}
    - name: transformer
      hidden_size: {choice: [16, 32]}
      heads: {choice: [1, 2]}
      blocks: 0
      modelling_blocks: {int: [1, 2]}
      convolutions: {int: [0, 1]}
      dropout: {uniform: [0, 0.3]}
train:
  examples: 8640
  batch_size: {choice: [8, 16, 32]}
  lr: {log: [1e-4, 1e-1]}
  warmup: {choice: [linear, exponential, logarithmic]}
  warmup_share: {log: [0.01, 0.5]}
  decay: {choice: [constant, linear, cosine]}
  stop_on_collapse: false
search:
  trials: 150
  sampler: random
  scheduler: none
  grace: 320
  keep_checkpoints: 0
