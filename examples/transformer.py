"""Dig a pretrained transformer, whose output layer is tied to its embedding.

It needs torch and transformers, and downloads distilgpt2 (350 MB) from huggingface.co once.
"""

from transformers import AutoModelForCausalLM

import memdig

model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
report = memdig.dig(model)
print(report.tree(), end="\n\n")

parameter_bytes = sum(p.numel() * p.element_size() for p in model.parameters())
print(f"{model.num_parameters():,} parameters take {parameter_bytes:,} bytes.")
print(f"memdig finds {report.by_role['parameters']:,} of them, and {report.total_bytes:,} in all.")
