# BiDAF against QANet on SQuAD, for two cores. What is fixed is as in squad-cpu-best.
name: squad-cpu
data:
  train: rajpurkar/squad
  validation: 0.03
  validation_limit: 1000
  test: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.50d.txt
model:
  vector_match: true
  trained_words: 4000
  highway_layers: 1
  char_filters: 0
  max_answer: 15  # suits SQuAD; without it, the training data decides
  one_of:
    - name: bidaf
      narrow_flow: true
      hidden_size: {choice: [32, 48]}
    - name: qanet
      hidden_size: {choice: [32, 48]}
      heads: {choice: [1, 2, 4]}
      blocks: {int: [1, 2]}
      passes: 1
train:
  examples: 24000
  batch_size: 32
  optimizer: muon
  cpu_bfloat16: true
  beta1: 0.8
  weight_decay: 0.1
  lr: {log: [1e-3, 5e-2]}
  warmup: {choice: [linear, exponential, logarithmic]}
  warmup_share: {log: [0.01, 0.25]}
search:
  time: 13m30s  # leaves room to prepare the data and to finish the leader
retrain:
  examples: 70000  # within 10 minutes on one core, even for the slowest config
