"""From text to tokens: words, subwords, word vectors and sliding windows."""
