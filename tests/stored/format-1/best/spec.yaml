name: tiny
data:
  train: synthetic:train:600
  validation: 0.1
  validation_limit: null
  test: synthetic:test:60
  vectors: null
model:
  name: bidaf
  hidden_size: 6
  dropout: 0.0
  word_match: true
  word_shape: true
  trained_words: 0
  char_filters: 0
  char_size: 8
  char_kernel: 5
  highway_layers: 0
  window: 400
  stride: null
  max_answer: 15
  max_question: 64
  cell: lstm
  modelling_layers: 1
  coattention: false
  self_attention: false
  hops: 1
train:
  steps: 135
  batch_size: 8
  seed: 0
  lr: 0.03471197961828399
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
  stop_on_collapse: true
resources:
  cpus: 1.0
  gpus: 0.0
