"""Knowledge distillation: the student, its training, and how it compares with its teacher."""
