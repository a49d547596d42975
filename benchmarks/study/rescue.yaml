# Readers with attention only: no recurrence, no convolution, no pretrained encoder.
name: rescue
data:
  train: rajpurkar/squad
  validation_limit: 1000
model:
  max_answer: 15
  name: transformer
  hidden_size: 48
  heads: 2
  join: flow
  blocks: {int: [0, 1]}
  modelling_blocks: {int: [2, 3]}
  positions: {choice: [sinusoidal, rotary, distance]}
train:
  examples: 14400
  batch_size: 32
  lr: {log: [2e-3, 2e-2]}
  warmup_steps: {log_int: [10, 100]}
search:
  trials: 12
  scheduler: asha
  sampler: tpe  # the guided one would start from this search's own result
  grace: 1600
  first: [model.positions: sinusoidal, model.positions: rotary, model.positions: distance]
  concurrency: 1  # which makes the search the same every time
