# Fine-tuning RoBERTa on SQuAD, on GPUs. It has never run on a GPU.
name: pretrained-gpu
data:
  train: rajpurkar/squad
  test: rajpurkar/squad
model:
  name: pretrained
  encoder: FacebookAI/roberta-base
  blocks: {choice: [10, 12]}
  frozen_blocks: {choice: [0, 2, 4]}
  layer_decay: {uniform: [0.75, 1]}
train:
  epochs: 2
  batch_size: {choice: [16, 32]}
  lr: {log: [1e-5, 2e-4]}
  warmup_share: {uniform: [0.02, 0.2]}
  eps: 1e-6
  clip: 1
search:
  trials: 27
  reference:
    model: {blocks: 12, frozen_blocks: 0, layer_decay: 1.0}
    train: {batch_size: 32, lr: 3e-5, warmup_share: 0.06}
resources: {cpus: 2, gpus: auto}
