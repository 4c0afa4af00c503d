"""Makes the API reference show a setting as `gamma = 0.99`, where its source says `fraction(0.99)`."""

from typing import Any

import griffe

DECLARATIONS = {"choice", "count", "field", "fraction", "rate", "real", "static"}


class PlainDefaults(griffe.Extension):
    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        call = attr.value
        if isinstance(call, griffe.ExprCall) and call.function.canonical_name in DECLARATIONS:
            keywords = {
                word.name: word.value for word in call.arguments if isinstance(word, griffe.ExprKeyword)
            }
            attr.value = call.arguments[0] if len(call.arguments) > len(keywords) else keywords.get("default")
