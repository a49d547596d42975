# Suggested by `qatune audit`. It builds on the trials of search.start_from.
name: towns
data:
  train: /tmp/towns/questions
  validation: 0.1
  validation_limit: null
  test: /tmp/towns/test.csv
  vectors: null
  columns: null
  language: null
model:
  name: bidaf
  hidden_size: 4
  trained_words: 0
  window: 400
  max_question: 64
  dropout: 0.0
  word_match: true
  vector_match: false
  word_shape: true
  char_filters: 0
  char_size: 8
  char_kernel: 5
  highway_layers: 0
  cell: lstm
  modelling_layers: 1
  narrow_flow: false
  coattention: false
  self_attention: false
  hops: 1
train:
  steps: 45
  batch_size: 8
  lr:
    log:
    - 0.01
    - 0.05
  seed: 0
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
  compile: auto
  stop_on_collapse: true
search:
  trials: 3
  time: null
  metric: f1
  rung_metric: loss
  sampler: guided
  scheduler: asha
  promotion: true
  grace: null
  reduction: 3
  concurrency: null
  seed: 1
  seeds: 1
  first: []
  reference: null
  start_from: /tmp/towns/run
  learn_from: []
  keep_checkpoints: 5
  limits:
    latency_ms: null
    parameters: null
  track: []
resources:
  cpus: 1
  gpus: 0.0
  processes: null
  patience: 120.0
  node_wait: 1800.0
retrain: {}
