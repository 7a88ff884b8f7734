task: classification
backbone: sentence-transformers/all-MiniLM-L6-v2
selector: published

learning_rate: 2.0e-5
head_learning_rate: 1.0e-3
lr_scheduler_type: constant
per_device_train_batch_size: 16
num_train_epochs: 3
