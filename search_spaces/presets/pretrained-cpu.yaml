# Fine-tuning a small encoder on SQuAD, on two cores.
name: pretrained-cpu
data:
  train: rajpurkar/squad
  validation_limit: 300
  test: rajpurkar/squad
model:
  name: pretrained
  encoder: sentence-transformers/all-MiniLM-L6-v2
  blocks: {choice: [4, 6]}
  frozen_blocks: {int: [0, 2]}
  layer_decay: {uniform: [0.7, 1]}
  dropout: 0
train:
  examples: 1800
  batch_size: 8
  lr: {log: [5e-5, 6e-4]}
  warmup_share: {uniform: [0.02, 0.2]}
  clip: 1
  cpu_bfloat16: true
search:
  trials: 9
