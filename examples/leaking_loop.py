"""Find out why a training loop keeps growing, fix it, and check the fix. It needs torch."""

import torch
from torch import nn

import memdig

model = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 10))
optimizer = torch.optim.Adam(model.parameters())
history = []


def batch():
    return torch.randn(512, 512), torch.randint(10, (512,))


def train(steps, record):
    for _ in range(steps):
        inputs, labels = batch()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

        inputs, labels = batch()
        validation_loss = nn.functional.cross_entropy(model(inputs), labels)
        history.append(record(validation_loss))


# The first step makes the gradients and Adam's state, which is growth but no leak.
train(1, lambda loss: loss.item())

with memdig.watch() as leaking:
    train(20, lambda loss: loss)
print("Keeping each loss:", leaking, sep="\n", end="\n\n")

history.clear()
with memdig.watch() as fixed:
    train(20, lambda loss: loss.item())
print("Keeping each loss.item():", fixed, sep="\n")
