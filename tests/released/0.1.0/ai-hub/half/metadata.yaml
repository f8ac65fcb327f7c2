precision: w4a16
runtime: genie
components:
  ar1_cl16_1_of_2:
    inputs:
      input_ids:
        shape: [1, 1]
        dtype: int32
    outputs:
      embeddings:
        shape: [1, 1, 16]
        dtype: uint16
        quantization_parameters: {scale: 0.0002, offset: -30000}
  ar1_cl16_2_of_2:
    inputs:
      embeddings:
        shape: [1, 1, 16]
        dtype: uint16
        quantization_parameters: {scale: 0.0002, offset: -30000}
      attention_mask:
        shape: [1, 1, 1, 16]
        dtype: uint16
        quantization_parameters: {scale: 0.0015, offset: -65535}
      past_key_0_in:
        shape: [2, 1, 8, 15]
        dtype: uint8
        quantization_parameters: {scale: 0.25, offset: -128}
      past_value_0_in:
        shape: [2, 1, 15, 8]
        dtype: uint8
        quantization_parameters: {scale: 0.03, offset: -128}
    outputs:
      past_key_0_out:
        shape: [2, 1, 8, 1]
        dtype: uint8
        quantization_parameters: {scale: 0.25, offset: -128}
      logits:
        shape: [1, 1, 32]
        dtype: uint16
        quantization_parameters: {scale: 0.001, offset: -27000}
