"""One self-contained HTML page with the attention of every layer and head."""

from keras_bert.attention_page.measure import show_attention as show_attention
