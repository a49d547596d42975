# Readers with attention only: no recurrence, no convolution, no pretrained encoder.
name: rescue
data:
  train: rajpurkar/squad
  validation_limit: 1500
model:
  name: transformer
  hidden_size: 48
  heads: {choice: [2, 4]}
  join: {choice: [flow, multihead]}
  blocks: {int: [0, 1]}
  modelling_blocks: {int: [2, 3]}
  positions: {choice: [sinusoidal, rotary, distance]}
train:
  examples: 18000
  batch_size: 32
  lr: {log: [1e-3, 2e-2]}
  warmup_steps: {log_int: [10, 100]}
search:
  trials: 24
  concurrency: 1  # which makes the search the same every time
