extends: grounded-spp
gru: true  # over the backbone's vocabulary and word vectors
num_train_epochs: 1.5
