# The search behind the preset squad-cpu-best.
name: best
data:
  train: rajpurkar/squad
  vectors: hf://stanfordnlp/glove/glove.6B.zip#glove.6B.50d.txt
model:
  max_answer: 15
  name: bidaf
  hidden_size: 32
  narrow_flow: true
  vector_match: true
  trained_words: {choice: [300, 1000, 4000]}
  char_filters: {choice: [0, 24]}
  highway_layers: {int: [0, 1]}
train:
  examples: 40000
  batch_size: {choice: [32, 64]}
  optimizer: muon
  cpu_bfloat16: true
  lr: {log: [5e-3, 2.5e-2]}
  warmup_share: {log: [0.01, 0.15]}
  beta1: {choice: [0.8, 0.9, 0.95]}
  weight_decay: {log: [0.005, 0.3]}
search:
  trials: 30
  metric: loss  # less noisy than F1, among configs this close
  grace: 0.25
  reduction: 2
