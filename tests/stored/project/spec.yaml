name: towns
data: {train: questions, validation: 0.1, test: test.csv}
model: {name: bidaf, hidden_size: 4, trained_words: 0}
train: {steps: 45, batch_size: 8, lr: {log: [0.01, 0.05]}}
search: {trials: 3, scheduler: asha}
