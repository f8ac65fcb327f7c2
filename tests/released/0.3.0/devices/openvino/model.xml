<?xml version="1.0"?>
<net name="net" version="11">
  <layers>
    <layer id="0" name="x" type="Parameter" version="opset1">
      <data shape="1,8" element_type="f32" />
      <output>
        <port id="0" precision="FP32"><dim>1</dim><dim>8</dim></port>
      </output>
    </layer>
    <layer id="1" name="fc.weight" type="Const" version="opset1">
      <data element_type="u4" shape="4, 8" offset="0" size="16" />
      <output>
        <port id="0" precision="U4"><dim>4</dim><dim>8</dim></port>
      </output>
    </layer>
    <layer id="2" name="fc.convert" type="Convert" version="opset1">
      <data destination_type="f32" />
      <input>
        <port id="0" precision="U4"><dim>4</dim><dim>8</dim></port>
      </input>
      <output>
        <port id="1" precision="FP32"><dim>4</dim><dim>8</dim></port>
      </output>
    </layer>
    <layer id="3" name="fc.weight/scale" type="Const" version="opset1">
      <data element_type="f32" shape="4, 1" offset="12" size="16" />
      <output>
        <port id="0" precision="FP32"><dim>4</dim><dim>1</dim></port>
      </output>
    </layer>
    <layer id="4" name="fc.scaled" type="Multiply" version="opset1">
      <data auto_broadcast="numpy" />
      <input>
        <port id="0" precision="FP32"><dim>4</dim><dim>8</dim></port>
        <port id="1" precision="FP32"><dim>4</dim><dim>1</dim></port>
      </input>
      <output>
        <port id="2" precision="FP32"><dim>4</dim><dim>8</dim></port>
      </output>
    </layer>
    <layer id="5" name="fc" type="MatMul" version="opset1">
      <data transpose_a="false" transpose_b="true" />
      <input>
        <port id="0" precision="FP32"><dim>1</dim><dim>8</dim></port>
        <port id="1" precision="FP32"><dim>4</dim><dim>8</dim></port>
      </input>
      <output>
        <port id="2" precision="FP32"><dim>1</dim><dim>4</dim></port>
      </output>
    </layer>
    <layer id="6" name="fc.bias" type="Const" version="opset1">
      <data element_type="f32" shape="1, 4" offset="32" size="16" />
      <output>
        <port id="0" precision="FP32"><dim>1</dim><dim>4</dim></port>
      </output>
    </layer>
    <layer id="7" name="sum" type="Add" version="opset1">
      <input>
        <port id="0" precision="FP32"><dim>1</dim><dim>4</dim></port>
        <port id="1" precision="FP32"><dim>1</dim><dim>4</dim></port>
      </input>
      <output>
        <port id="2" precision="FP32"><dim>1</dim><dim>4</dim></port>
      </output>
    </layer>
    <layer id="8" name="y" type="Result" version="opset1">
      <input>
        <port id="0" precision="FP32"><dim>1</dim><dim>4</dim></port>
      </input>
    </layer>
  </layers>
  <edges>
    <edge from-layer="1" from-port="0" to-layer="2" to-port="0" />
    <edge from-layer="2" from-port="1" to-layer="4" to-port="0" />
    <edge from-layer="3" from-port="0" to-layer="4" to-port="1" />
    <edge from-layer="0" from-port="0" to-layer="5" to-port="0" />
    <edge from-layer="4" from-port="2" to-layer="5" to-port="1" />
    <edge from-layer="5" from-port="2" to-layer="7" to-port="0" />
    <edge from-layer="6" from-port="0" to-layer="7" to-port="1" />
    <edge from-layer="7" from-port="2" to-layer="8" to-port="0" />
  </edges>
</net>
