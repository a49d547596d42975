# For a few hundred to a few thousand questions of your own: --set data.train=questions.csv
# It fine-tunes the best of a few models that already answer questions, downloaded on first use.
name: own-data
data:
  validation_limit: 500
model:
  name: pretrained
  encoder: auto
  frozen_blocks: {choice: [0, 2]}
  layer_decay: {uniform: [0.7, 1]}
train:
  epochs: 2
  batch_size: 8
  lr: {log: [1e-5, 2e-4]}
  warmup_share: 0.1
  clip: 1
  cpu_bfloat16: true
search:
  trials: 4
  keep_checkpoints: 3
