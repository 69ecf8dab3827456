struct Vertex {
    float3 normal;
    uint color;
};

struct Frame {
    row_major float3x4 camera;
    column_major float2x2 swirl;
    float3 light;
    uint samples;
};

struct Radiance {
    float3 color;
    uint depth;
    bool lit;
};

struct Ring {
    float2 at;
    float radius;
};

[[vk::binding(0)]] RaytracingAccelerationStructure world;
[[vk::binding(1)]] [format("rgba32f")] RWTexture2D<float4> picture;
[[vk::binding(2)]] ConstantBuffer<Frame> frame;
[[vk::binding(3)]] ByteAddressBuffer palette;
[[vk::binding(4)]] RWStructuredBuffer<uint> counters;
[[vk::binding(5)]] Texture2D<float4> tiles;
[[vk::binding(6)]] SamplerState nearest;

struct Mesh {
    Vertex *vertices;
    float shine;
};
[[vk::shader_record]] ConstantBuffer<Mesh> mesh;

interface IPattern {
    float3 at(float2 uv);
}

struct Stripes : IPattern {
    float width;
    float3 at(float2 uv) { return lerp(0.4, 1.0, saturate(abs(frac(uv.x / width) - 0.5) * 3)); }
}

struct Tiled : IPattern {
    float3 at(float2 uv) { return tiles.SampleLevel(nearest, uv, 0).rgb; }
}

float3 paint<P : IPattern>(P pattern, float2 uv) {
    return pattern.at(mul(frame.swirl, uv));
}

float3 unpack(uint color) {
    return float3(uint3(color, color >> 8, color >> 16) & 255) / 255;
}

Radiance trace(float3 origin, float3 direction, uint depth) {
    RayDesc ray = { origin, 0.01, direction, 50 };
    Radiance radiance = { float3(0), depth, false };
    TraceRay(world, RAY_FLAG_NONE, 0xff, 0, 1, 0, ray, radiance);
    return radiance;
}

// Only the triangles cast shadows, and the left half of the second is a hole.
bool occluded(float3 origin) {
    RayQuery<RAY_FLAG_SKIP_PROCEDURAL_PRIMITIVES | RAY_FLAG_FORCE_NON_OPAQUE> query;
    RayDesc ray = { origin, 0.01, frame.light, 50 };
    query.TraceRayInline(world, RAY_FLAG_NONE, 0xff, ray);
    while (query.Proceed())
        if (query.CandidatePrimitiveIndex() != 1 || query.CandidateTriangleBarycentrics().x > 0.5)
            query.CommitNonOpaqueTriangleHit();
    return query.CommittedStatus() == COMMITTED_TRIANGLE_HIT;
}

[shader("raygeneration")]
void camera() {
    float3 sum = 0;
    for (uint i = 0; i < frame.samples; i++) {
        float2 film = (DispatchRaysIndex().xy + float2(0.27, 0.61) + 0.23 * i) / DispatchRaysDimensions().xy * 2 - 1;
        Radiance seen = trace(mul(frame.camera, float4(0, 0, 0, 1)), mul(frame.camera, float4(film.x, -film.y, -1.4, 0)), 0);
        sum += seen.color * (seen.lit ? 1 : 0.8);
    }
    picture[DispatchRaysIndex().xy] = float4(sum / frame.samples, 1);
    uint count, stride;
    counters.GetDimensions(count, stride);
    InterlockedAdd(counters[DispatchRaysIndex().x % (count - 1)], DispatchRaysIndex().y);
    InterlockedMax(counters[count - 1], DispatchRaysIndex().x * DispatchRaysIndex().y);
}

[shader("miss")]
void sky(inout Radiance radiance) {
    radiance.color = asfloat(palette.Load3(0)) + 0.2 * normalize(WorldRayDirection());
}

[shader("closesthit")]
void solid(inout Radiance radiance, BuiltInTriangleIntersectionAttributes hit) {
    float3 weights = float3(1 - hit.barycentrics.x - hit.barycentrics.y, hit.barycentrics);
    float3 normal = 0, color = 0, corner = 0;
    for (int i = 0; i < 3; i++) {
        Vertex vertex = mesh.vertices[PrimitiveIndex() + i];
        normal += weights[i] * vertex.normal;
        color += weights[i] * unpack(vertex.color);
        corner += weights[i] * float3((PrimitiveIndex() + i) % 2 * 2.0 - 1, (PrimitiveIndex() + i) / 2 * 2.0 - 1, 0);
    }
    normal = normalize(mul((float3x3)ObjectToWorld3x4(), normal));
    float3 position = mul(ObjectToWorld3x4(), float4(corner, 1));
    Stripes stripes = { 0.7 };
    color *= InstanceID() == 0 ? paint(stripes, corner.xy) : paint(Tiled(), corner.xy);
    radiance.lit = !occluded(position);
    if (radiance.depth == 0)
        color = lerp(color, trace(position, reflect(WorldRayDirection(), normal), 1).color, mesh.shine);
    radiance.color = color;
}

[shader("intersection")]
void disc() {
    float t = -ObjectRayOrigin().z / ObjectRayDirection().z;
    Ring ring;
    ring.at = (ObjectRayOrigin() + t * ObjectRayDirection()).xy;
    ring.radius = length(ring.at);
    if (ring.radius < 1 && t >= RayTMin() && t + 0.01 <= RayTCurrent() && !ReportHit(t, 7, ring)) {
        ring.radius = 1;
        ReportHit(t + 0.01, 19, ring);
    }
}

[shader("anyhit")]
void hollow(inout Radiance radiance, Ring ring) {
    if (ring.radius < 0.45)
        IgnoreHit();
}

[shader("closesthit")]
void glow(inout Radiance radiance, Ring ring) {
    float3 color = float3(ring.at, HitKind());
    CallShader(0, color);
    radiance.color = color;
}

[shader("callable")]
void tint(inout float3 color) {
    color = abs(color) * asfloat(palette.Load3(16));
}
