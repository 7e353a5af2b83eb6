// What a user tells differentiation. The front end builds these only when a gradient is asked for.

def Tile_CustomGradientOp : Tile_AccessOp<"custom_gradient"> {
  let summary = "Gives a value unchanged, but passes its cotangent to `inputs` by a rule, and not to what computed it";
  let description = [{
    The value is a number, which is then the result, or a whole buffer, and then there is none. The rule's argument is the
    cotangent: a number or a fragment, of at least 32 bits. It yields one gradient for each input, of that input's shape.
    With no inputs and no rule, the gradient stops.
  }];
  let arguments = (ins AnyType:$value, Variadic<AnyType>:$inputs);
  let results = (outs Optional<AnyType>:$result);
  let regions = (region MaxSizedRegion<1>:$rule);
  let assemblyFormat = "$value (`from` $inputs^)? attr-dict `:` functional-type(operands, results) $rule";
}

def Tile_GradientsOp : Tile_AccessOp<"gradients", [Terminator, HasParent<"CustomGradientOp">]> {
  let summary = "Ends a rule, with the gradient of each input";
  let arguments = (ins Variadic<AnyType>:$gradients);
  let assemblyFormat = "attr-dict ($gradients^ `:` type($gradients))?";
}
