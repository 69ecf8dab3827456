(W)       mov (2|M0)         r5.0<1>:ud  r2.2<1;1,0>:ud
(W)       mov (8|M0)         r14.0<1>:uw  0x76543210:uv
(W)       shl (1|M0)         r3.0<1>:ud  r0.6<0;1,0>:ud  r2.7<0;1,0>:ud
(W)       and (1|M0)         r4.0<1>:ud  sr0.0<0;1,0>:ud  0x3e00:uw {A@1}
(W)       send.ugm (1|M0)    r6  r5  null:0  0x0  0x0288f580 {A@1,$0}
          shr (8|M0)         r125.0<1>:ud  r14.0<1;1,0>:uw  r2.6<0;1,0>:ud
          mad (8|M0)         r120.0<1>:d  r1.0<1;0>:uw  r4.0<0;0>:d  0x4:uw
          add (8|M0)         r124.0<1>:d  r0.1<0;1,0>:d  -r125.0<1;1,0>:d {Compacted,I@2}
          add (8|M0)         r121.0<1>:d  r3.0<0;1,0>:d  r125.0<1;1,0>:d {Compacted}
          shl (8|M0)         r123.0<1>:d  r124.0<1;1,0>:d  r2.6<0;1,0>:ud {I@2}
          add (8|M0)         r122.0<1>:d  r123.0<1;1,0>:d  r14.0<1;1,0>:uw {I@1}
          cmp (8|M0)         (lt)f0.0 null<1>:ud  r122.0<1;1,0>:ud  r2.4<0;1,0>:ud {I@1}
          mul (8|M0)         acc0.0<1>:d  r120.0<1;1,0>:d  r7.8<0;1,0>:uw {Compacted,$0.dst}
          mach (8|M0)        r119.0<1>:d  r120.0<1;1,0>:d  r7.4<0;1,0>:d {Compacted}
(f0.0)    cmp (8|M0)         (lt)f0.0 null<1>:ud  r121.0<1;1,0>:ud  r2.5<0;1,0>:ud
          add (8|M0)         r118.0<1>:d  r7.0<0;1,0>:d  r119.0<1;1,0>:d {Compacted,I@2}
(~f0.0)   goto (8|M0)        L0 L0
          shl (8|M0)         r117.0<1>:ud  r122.0<1;1,0>:ud  0x2:uw
          shr (8|M0)         r116.0<1>:ud  r122.0<1;1,0>:ud  0x1e:uw
(W)       mov (1|M0)         f1.0<1>:uw  0x0:uw
(W)       mov (8|M0)         r20.0<1>:ud  0x0:ud
(W)       mov (2|M0)         r20.0<1>:ud  r2.2<1;1,0>:ud
          mov (8|M0)         r22.0<2>:ud  r8.6<0;1,0>:ud
          mov (8|M0)         r22.1<2>:ud  r8.7<0;1,0>:ud
(W)       mov (8|M0)         r21.0<1>:ud  r1.0<1;1,0>:ud
          mov (8|M0)         r113.0<1>:ud  0x0:ud
          mov (8|M0)         r17.0<2>:ud  r118.0<1;1,0>:ud
          add (8|M0)         r15.0<1>:d  r10.0<0;1,0>:d  r117.0<1;1,0>:d {Compacted,I@7}
          add (8|M0)         r114.0<1>:d  r10.1<0;1,0>:d  r116.0<1;1,0>:d {Compacted}
          mov (8|M0)         r17.1<2>:ud  r7.1<0;1,0>:ud
(~f1.0)   cmp (8|M0)         (eq)f1.0 null<1>:ud  r0.0<0;1,0>:ud  r0.0<0;1,0>:ud
          cmp (8|M0)         (lt)f0.1 r115.0<1>:ud  r15.0<1;1,0>:ud  r117.0<1;1,0>:ud {I@4}
          add (8|M0)         r16.0<1>:d  r114.0<1;1,0>:d  -r115.0<1;1,0>:d {Compacted,I@1}
          send.ugm (8|M0)    null  r17  r15:2  0x0  0x040e1584 {A@1,$1}
(W&f1.0.any8h) send.ugm (1|M0)    r19  r0  null:0  0x0  0x0210021f {A@3,$2}
          send.btd (8|M0)    null  r20  r22:2  0x0  0x04004000 {$2}
          goto (8|M0)        L0 L1
L0:
          join (8|M0)        L1
          mov (8|M0)         r113.0<1>:ud  0x1:ud
L1:
          join (8|M0)        L2
L2:
(W)       mov (8|M0)         r24.0<1>:ud  0x0:ud
(W)       mov (1|M0)         r24.0<1>:ud  0x1:ud
(W)       mov (8|M0)         r25.0<1>:ud  r1.0<1;1,0>:ud
          cmp (8|M0)         (ne)f1.1 null<1>:d  r113.0<1;1,0>:d  0:w {I@5}
(f1.1)    send.btd (8|M0)    null  r24  r0:2  0x0  0x04004000 {A@1,$2}
(W)       mov (8|M0)         r127.0<1>:ud  r0.0<1;1,0>:ud {$2.dst}
(W)       send.gtwy (1|M0)   null  r127  null:0  0x0  0x02000000 {EOT,A@1}
          nop
