name: tiny-pretrained
data:
  train: synthetic:train:600
  validation: 0.1
  validation_limit: null
  test: synthetic:test:30
  vectors: null
model:
  name: pretrained
  window: 384
  stride: null
  max_answer: 30
  max_question: 64
  encoder: example/tiny-bert
  blocks: null
  frozen_blocks: 0
  layer_decay: 1.0
  dropout: 0.0
train:
  steps: 300
  batch_size: 16
  seed: 0
  lr: 0.02
  warmup: linear
  warmup_start: 0.001
  decay: linear
  decay_share: 0.2
  optimizer: adamw
  beta1: 0.9
  beta2: 0.98
  rho: 0.95
  eps: 1.0e-08
  weight_decay: 0.01
  clip: 5.0
  weight_average: 0.0
  cpu_bfloat16: false
  stop_on_collapse: true
  init_from: null
resources:
  cpus: 1
  gpus: 0
