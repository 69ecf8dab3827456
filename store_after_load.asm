(W)       mov (8|M0)         r4.0<1>:uw  0x76543210:uv
(W)       and (1|M0)         r3.0<1>:ud  r0.2<0;1,0>:ud  0xff:uw
          mad (8|M0)         r125.0<1>:d  r4.0<1;0>:uw  r3.0<0;0>:d  0x8:uw {I@1}
          shl (8|M0)         r124.0<1>:d  r125.0<1;1,0>:d  0x2:uw {I@1}
          send.slm (8|M0)    r123  r124  null:0  0x0  0x02100500 {A@1,$0}
          send.slm (8|M0)    null  r124  r125:1  0x0  0x02000504 {$0}
          add (8|M0)         r122.0<1>:d  r124.0<1;1,0>:d  256:w
          send.slm (8|M0)    null  r122  r123:1  0x0  0x02000504 {A@1,$1}
(W)       sync.allwr (1|M0)  null
(W)       send.slm (1|M0)    r5  r0  null:0  0x0  0x0210001f {$2}
(W)       mov (8|M0)         r127.0<1>:ud  r0.0<1;1,0>:ud {$2.dst}
(W)       send.gtwy (1|M0)   null  r127  null:0  0x0  0x02000000 {EOT,A@1}
          nop
