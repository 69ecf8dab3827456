struct Shade {
    vec3 color;
    vec3 normal;
    float distance;
};

struct Surface {
    vec3 normal;
    int shape;
};
