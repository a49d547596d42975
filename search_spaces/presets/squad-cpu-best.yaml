# The best reader found for 10 minutes of training on one core. Run it with `qatune train`.
name: squad-cpu-best
data:
  train: rajpurkar/squad
  validation: 0.03
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.50d.txt
model:
  name: bidaf
  hidden_size: 32
  narrow_flow: true
  vector_match: true
  trained_words: 4000
  highway_layers: 1
  char_filters: 0
  max_answer: 15  # suits SQuAD; without it, the training data decides
train:
  examples: 152000
  batch_size: 32
  optimizer: muon
  cpu_bfloat16: true
  lr: 0.018
  warmup_share: 0.03
  beta1: 0.8
  weight_decay: 0.1
