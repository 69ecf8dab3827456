(W)       send.ugm (1|M0)    r4  r2  null:0  0x0  0x0228d580 {$0}
(W)       and (1|M0)         r3.0<1>:ud  sr0.0<0;1,0>:ud  0x3e00:uw {A@1}
          mov (8|M0)         r10.0<1>:ud  0x1:ud {A@1}
(W)       mov (8|M0)         r12.0<1>:ud  0x0:ud
(W)       mov (1|M0)         r12.0<1>:ud  0x1:ud
(W)       mov (8|M0)         r13.0<1>:ud  r1.0<1;1,0>:ud
          mad (8|M0)         r125.0<1>:d  r1.0<1;0>:uw  r3.0<0;0>:d  0x4:uw
          mul (8|M0)         acc0.0<1>:d  r125.0<1;1,0>:d  r5.8<0;1,0>:uw {Compacted,@1,$0.dst}
          mach (8|M0)        r124.0<1>:d  r125.0<1;1,0>:d  r5.4<0;1,0>:d {Compacted}
          add (8|M0)         r6.0<2>:d  r5.0<0;1,0>:d  r124.0<1;1,0>:d {I@1}
          mov (8|M0)         r6.1<2>:ud  r5.1<0;1,0>:ud
          send.ugm (8|M0)    r8  r6  null:0  0x0  0x04280780 {A@1,$1}
          send.ugm (8|M0)    null  r8  r10:1  0x0  0x040e0584 {$1}
(W)       send.ugm (1|M0)    r11  r0  null:0  0x0  0x0210021f {$2}
          send.btd (8|M0)    null  r12  r0:2  0x0  0x04004000 {$2}
(W)       mov (8|M0)         r127.0<1>:ud  r0.0<1;1,0>:ud
(W)       send.gtwy (1|M0)   null  r127  null:0  0x0  0x02000000 {EOT,A@1}
          nop
