# Small Transformers, all trained to the end. Rates and warm-ups reach far past what works.
name: attention
data:
  train: rajpurkar/squad
  validation_limit: 800
model:
  max_answer: 15
  name: transformer
  hidden_size: {choice: [16, 24]}
  heads: {choice: [1, 2]}
  blocks: 0
  modelling_blocks: {int: [1, 2]}
  convolutions: {int: [0, 1]}
  norm: {choice: [pre, post]}
  positions: {choice: [sinusoidal, distance]}
  word_match: {choice: [true, false]}
train:
  steps: 324
  batch_size: 16
  lr: {log: [1e-4, 5e-1]}
  warmup: {choice: [linear, exponential, logarithmic]}
  warmup_share: {uniform: [0, 0.8]}
  stop_on_collapse: false
search:
  trials: 150
  sampler: random
  scheduler: none
  grace: 12
  keep_checkpoints: 0
