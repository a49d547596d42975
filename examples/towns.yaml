name: towns
data:
  train: towns.csv
  validation: 0.2
model:
  name: bidaf
  hidden_size: {choice: [8, 16, 32]}
  dropout: {uniform: [0, 0.3]}
train:
  epochs: 6
  batch_size: 8
  lr: {log: [1e-4, 1e-1]}
search:
  trials: 9
retrain:
  epochs: 12
