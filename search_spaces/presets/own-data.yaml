# For a few hundred to a few thousand questions of your own: --set data.train=questions.csv
# It fine-tunes a model that already answers English questions, downloaded on first use.
name: own-data
data:
  validation: 0.2
  validation_limit: 500
model:
  name: pretrained
  encoder: distilbert/distilbert-base-cased-distilled-squad
  frozen_blocks: {choice: [2, 4]}
  layer_decay: {uniform: [0.7, 1]}
train:
  epochs: 2
  batch_size: 8
  lr: {log: [1e-5, 2e-4]}
  warmup_share: 0.1
  clip: 1
search:
  trials: 6
  keep_checkpoints: 2
