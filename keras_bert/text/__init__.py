"""From texts to token ids, as graph code. Start at `tokenizer.py`; `graph.py` joins the steps.

A `Vocabulary` is all that decides a text's ids, and needs no TensorFlow. `hugging_face/` and
`stored.py` read and write it. BERT's subword model is in `wordpiece/`, and BPE and Unigram are in
`subwords.py` and `subword_ops.py`.
"""
